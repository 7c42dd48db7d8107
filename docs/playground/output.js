// What a program prints and shows. None of it is trusted: text stays text, and pictures and pages are sealed off.
const MOST = {text: 100_000, writes: 20_000, figures: 40, bytes: 20_000_000};
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

export class Output {
  constructor(element, scripts) {
    this.element = element;
    this.policy = `default-src 'none'; style-src 'unsafe-inline'; form-action 'none'; script-src ${scripts}`;
    this.clear();
  }

  clear() {
    this.element.replaceChildren();
    this.used = {text: 0, writes: 0, figures: 0, bytes: 0};
  }

  // Returns false, and adds nothing, if that would be too much.
  add(kind, text) {
    const isFigure = kind === "picture" || kind === "page";
    this.used[isFigure ? "figures" : "writes"] += 1;
    this.used[isFigure ? "bytes" : "text"] += text.length;
    if (Object.keys(MOST).some((key) => this.used[key] > MOST[key])) return false;
    if (isFigure) this.element.append(this[kind](text));
    else if (kind === "error") this.error(text);
    else if (this.element.lastChild?.className === "text") this.element.lastChild.firstChild.appendData(text);
    else if (text) this.element.append(make("pre", {className: "text", textContent: text}));
    return true;
  }

  error(text) {
    this.element.appendChild(make("pre", {className: "error", role: "alert", textContent: text})).scrollIntoView(false);
  }

  picture(svg) {
    const href = `data:image/svg+xml;charset=utf-8,${encodeURIComponent(svg.toWellFormed())}`;
    const [figure, scroller] = [make("figure"), make("div", {tabIndex: 0})];
    scroller.append(make("img", {src: href, alt: "A picture of the computation"}));
    figure.append(scroller, make("a", {href, download: "picture.svg", textContent: "Download"}));
    return figure;
  }

  page(html) {
    const page = new DOMParser().parseFromString(html, "text/html");
    for (const element of page.querySelectorAll("link, iframe, base, template, noscript, [http-equiv]"))
      element.remove();
    const policy = `<!DOCTYPE html><meta http-equiv="Content-Security-Policy" content="${this.policy}">`;
    const srcdoc = policy + page.documentElement.outerHTML;
    return make("iframe", {sandbox: "allow-scripts", title: page.title, srcdoc});
  }
}

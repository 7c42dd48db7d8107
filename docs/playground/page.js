// The page: which program is open, where its edits are kept, and running it.
import {editor} from "./editor.js";
import {Output} from "./output.js";
import {download, start} from "./python.js";

const $ = (id) => document.getElementById(id);
const {files, lessons, scripts} = await (await fetch("contents.json")).json();
const output = new Output($("output"), scripts);
const code = editor($("editor"), (text) => kept(current, text), run);
const downloading = download(files, (share) => {
  $("progress").value = 0.7 * share; // the rest is Python starting
});
let current, python, isRunning, hasRunLink;

// The visitor's own edits last. Those to a link's code are kept apart, for this tab alone.
function kept({name, isLink}, text) {
  try {
    const [storage, key] = [isLink ? sessionStorage : localStorage, `tinygrad_edu ${location.pathname} ${name}`];
    return text === undefined ? storage.getItem(key) : storage.setItem(key, text);
  } catch {
    if (text !== undefined && name !== "open") $("status").textContent = "This browser will not keep your edits.";
  }
}

function state(running, status) {
  isRunning = running;
  $("stop").disabled = !running;
  $("status").textContent = status;
  if (!running) $("progress").hidden = true;
}

function stop(status) {
  python?.end();
  python = null;
  state(false, status);
}

function run() {
  if (isRunning || (hasRunLink && !current.isLink)) stop(""); // a link's code may have changed its Python
  hasRunLink = current.isLink;
  output.clear();
  code.mark(0);
  $("progress").hidden = Boolean(python);
  state(true, python ? "Running…" : "Starting Python…");
  python ??= start(downloading, receive);
  python.run(code.text());
}

function receive({kind, text, line}) {
  $("progress").hidden = true;
  if (kind === "done") return state(false, "Done");
  if (kind === "error") code.mark(line);
  const place = kind === "error" && line ? `Line ${line}: ` : "";
  if (!output.add(kind === "crashed" ? "error" : kind, place + text)) {
    stop("Stopped");
    output.error("The program was stopped, for it printed or drew too much.");
  } else if (kind === "crashed") stop("Stopped");
  else if (isRunning) $("status").textContent = "Running…";
}

function open(program) {
  current = program;
  if (isRunning) stop("");
  code.open(kept(program) ?? program.code);
  output.clear();
  $("notice").hidden = !program.isLink;
  $("lessons").value = lessons.indexOf(program);
  if (program.isLink) return state(false, "Not run yet");
  history.replaceState(null, "", location.pathname + location.search);
  kept({name: "open"}, program.name);
  run();
}

function openLink() {
  const linked = new URLSearchParams(location.hash.slice(1)).get("code");
  if (linked === null) return false;
  const link = {name: location.hash, code: linked, isLink: true};
  $("lessons").add(new Option("From a link", lessons.push(link) - 1));
  open(link);
  return true;
}

$("lessons").append(...lessons.map(({title}, k) => new Option(`${k + 1}. ${title}`, k)));
$("lessons").onchange = () => open(lessons[$("lessons").value]);
$("run").onclick = run;
$("stop").onclick = () => stop("Stopped");
$("reset").onclick = () => code.replace(current.code);
$("link").onclick = async () => {
  const address = Object.assign(new URL(location), {hash: new URLSearchParams({code: code.text()})}).href;
  try {
    await navigator.clipboard.writeText(address);
    $("status").textContent = "Link copied";
  } catch {
    prompt("Copy this link:", address); // a page without HTTPS has no clipboard
  }
};
window.onhashchange = openLink;
if (!openLink()) open(lessons.find(({name}) => name === kept({name: "open"})) ?? lessons[0]);

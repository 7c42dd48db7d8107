// What the browser keeps for the visitor: programs, and the answers on worksheets.
const PREFIX = `tinygrad_edu ${location.pathname} `;
const unkept = new Map(); // what the browser would not take lasts as long as the tab

function stored(action) {
  try {
    return action(localStorage);
  } catch {
    return undefined;
  }
}

export const kept = (name) => unkept.get(name) ?? stored((storage) => storage.getItem(PREFIX + name));

export function keep(name, text) {
  if (stored((storage) => storage.setItem(PREFIX + name, text) ?? true)) unkept.delete(name);
  else unkept.set(name, text);
}

export function forget(name) {
  unkept.delete(name);
  stored((storage) => storage.removeItem(PREFIX + name));
}

export function names() {
  const keys = (stored(Object.keys) ?? []).filter((key) => key.startsWith(PREFIX));
  return [...new Set([...keys.map((key) => key.slice(PREFIX.length)), ...unkept.keys()])].sort();
}

export const isAtRisk = () => [...unkept.keys()].some((name) => name !== "open");
window.onbeforeunload = (event) => (isAtRisk() ? event.preventDefault() : undefined);

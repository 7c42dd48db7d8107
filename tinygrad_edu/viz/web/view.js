"use strict";
// The picture in its window: panning, zooming, and bringing boxes into view.
const $ = id => document.getElementById(id);
const main = document.querySelector("main"), sheet = $("sheet"), svg = sheet.querySelector("svg");
const part = name => svg.querySelector("." + name);
const element = (tag, textContent, className = "") => Object.assign(document.createElement(tag), {textContent, className});
const clamp = (x, low, high) => Math.max(low, Math.min(high, x));
const {width, height} = svg.viewBox.baseVal;
Object.assign(svg.style, {width: width + "px", height: height + "px"});

const sizes = [...svg.querySelectorAll("text")].map(text => Number(text.getAttribute("font-size")));
const LEGIBLE = 14.1 / Math.min(...sizes);  // the scale at which the picture's smallest text is 14 pixels high
const panzoom = Panzoom(sheet, {canvas: true, minScale: 0.02, maxScale: 8, pinchAndPan: true, handleStartEvent: () => {}});
let wanted = [], ownZoom = false;  // what should be in view, and whether the reader has chosen a zoom

function bounds(parts) {
  const origin = svg.getBoundingClientRect(), scale = origin.width / width;
  const boxes = parts.map(part => part.getBoundingClientRect()), all = side => boxes.map(box => box[side]);
  const left = Math.min(...all("left")), top = Math.min(...all("top"));
  const w = (Math.max(...all("right")) - left) / scale, h = (Math.max(...all("bottom")) - top) / scale;
  return {x: (left - origin.left) / scale + w / 2, y: (top - origin.top) / scale + h / 2, w, h};
}

function centre(x, y, scale) {
  panzoom.zoom(scale, {animate: false});
  panzoom.pan((main.clientWidth - width) / 2 / scale + width / 2 - x, (main.clientHeight - height) / 2 / scale + height / 2 - y);
}

const fitting = () => Math.min(main.clientWidth / width, main.clientHeight / height, 1.8);

// Show these parts, or as many of the first as there is room for, with no more blank paper than need be.
function follow(parts = wanted) {
  wanted = parts;
  if (!main.clientWidth || !parts.length) return;
  const scale = ownZoom ? panzoom.getScale() : Math.max(fitting(), LEGIBLE);
  const w = main.clientWidth / scale, h = main.clientHeight / scale;
  const choices = parts.map((_, k) => bounds(parts.slice(0, parts.length - k)));
  const box = choices.find(box => box.w <= w && box.h <= h) ?? choices.at(-1), all = choices[0];
  const along = (middle, own, size, room, whole) => {
    const spare = Math.max(room - size - 16, 0) / 2;
    return room >= whole ? whole / 2 : clamp(clamp(middle, own - spare, own + spare), room / 2, whole - room / 2);
  };
  centre(along(all.x, box.x, box.w, w, width), along(all.y, box.y, box.h, h, height), scale);
}

function zoom(factor) {
  ownZoom = true;
  panzoom.zoom(panzoom.getScale() * factor, {animate: false});
  follow();
}

$("smaller").onclick = () => zoom(1 / 1.3);
$("larger").onclick = () => zoom(1.3);
$("fit").onclick = () => {
  ownZoom = !(ownZoom && panzoom.getScale() === fitting());  // a second press goes back to following
  if (ownZoom) centre(width / 2, height / 2, fitting());
  else follow();
};
sheet.addEventListener("panzoomzoom", event => { if (event.detail.originalEvent) ownZoom = true; });
main.addEventListener("wheel", event => {
  if (window === top || event.ctrlKey) panzoom.zoomWithWheel(event);  // in a notebook, the wheel alone scrolls that
}, {passive: false});

function onBoxClick(action) {
  let down;
  main.addEventListener("pointerdown", event => { down = event; });
  main.addEventListener("click", event => {
    const box = event.target.closest(".node"), moved = Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY);
    if (box && moved < 6) action([...box.classList].find(name => /^n\d+$/.test(name)));
  });
}

// Panzoom sets its own starting place after a timeout, so the first look must come after that.
setTimeout(() => new ResizeObserver(() => follow()).observe(main));

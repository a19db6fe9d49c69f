// The transcript browser. All text goes in as text, never as markup.
"use strict";
const byId = (id) => document.getElementById(id);
const sources = JSON.parse(byId("sources").textContent);
let opponents = [];
let position = 0;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function block({ kind, label, text }) {
  const made = element("details", kind, element("summary", "", label), element("pre", "", text));
  made.open = kind !== "prompt";
  return made;
}

function episode({ reward, success, blocks }, index) {
  const title = `Episode ${index + 1}: ${reward}${success ? ", won" : ""}`;
  return element("article", success ? "won" : "", element("h4", "", title), ...blocks.map(block));
}

function show(wanted) {
  const chosen = byId("opponent").selectedIndex;
  const metas = sources[byId("source").selectedIndex].metas.filter(
    (meta) => chosen === 0 || meta.opponent === opponents[chosen - 1],
  );
  position = (wanted + metas.length) % metas.length;
  const { opponent, seat, episodes } = metas[position];
  const against = opponent === "none" ? "" : `, against ${opponent}, in seat ${seat ?? "?"}`;
  byId("position").textContent = `${position + 1} of ${metas.length}${against}`;
  byId("episodes").replaceChildren(...episodes.map(episode));
}

function chooseSource() {
  const { metas } = sources[byId("source").selectedIndex];
  opponents = [...new Set(metas.map((meta) => meta.opponent))].sort();
  byId("opponent").replaceChildren(...["anyone", ...opponents].map((name) => new Option(name)));
  show(0);
}

byId("source").replaceChildren(...sources.map(({ title }) => new Option(title)));
byId("source").addEventListener("change", chooseSource);
byId("opponent").addEventListener("change", () => show(0));
byId("previous").addEventListener("click", () => show(position - 1));
byId("next").addEventListener("click", () => show(position + 1));
chooseSource();

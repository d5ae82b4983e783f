// biome-ignore lint/suspicious/noRedundantUseStrict: the page runs this as a script, not as a module
"use strict";

const PAGE_SIZE = 50;
const NO_FILTERS = { search: "", status: "", adapter: "" };
const byId = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const count = (number) => number.toLocaleString("en");
const cases = JSON.parse(byId("case-data").textContent);
const articles = all("article");
const textOf = (article) => all(".searched", article).map((part) => part.textContent);
const articleTexts = new Map(articles.map((article) => [article.id, textOf(article).join(" ").toLowerCase()]));
let limit = PAGE_SIZE;

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function caseRow({ id, status, message, used, time, ranks }) {
  const name = element("td", "");
  const [anchor] = Object.keys(ranks);
  name.append(anchor ? Object.assign(element("a", id), { href: `#${anchor}` }) : id);
  const remark = element("small", "");
  remark.append(...message.split(/`([^`]+)`/).map((text, index) => (index % 2 ? element("code", text) : text)));
  name.append(remark);
  const outcome = element("td", "");
  outcome.append(element("span", status, `tag ${status}`));
  const row = Object.assign(element("tr", ""), { tabIndex: -1 });
  row.append(name, outcome, element("td", used), element("td", time));
  return row;
}

function filters() {
  return Object.fromEntries(Object.keys(NO_FILTERS).map((name) => [name, byId(name).value]));
}

// A case is searched by its own words, and by those of its findings.
function matchingCases({ search, status, adapter }) {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const hasWords = (c) => {
    const texts = Object.keys(c.ranks).map((anchor) => articleTexts.get(anchor));
    texts.push(`${c.id} ${c.message} ${c.rerun}`.toLowerCase());
    return words.every((word) => texts.some((text) => text.includes(word)));
  };
  const hasStatus = (c) => (status === "warned" ? c.warned : status.includes(c.status));
  return cases.filter((c) => (!status || hasStatus(c)) && (!adapter || c.adapter === adapter) && hasWords(c));
}

// The command is always that of a case which the filters let through.
function showRerun(article, byRank) {
  const rank = [...byRank.keys()].reduce((least, other) => Math.min(least, other));
  const { id, rerun } = byRank.get(rank);
  const [note, command, saved] = [".swapped", ".rerun code", ".saved"].map((s) => article.querySelector(`.lead ${s}`));
  if (command && rerun) command.textContent = rerun;
  note.textContent = `That case is filtered out, so this command is for ${id}:`;
  note.hidden = !(rank && command && rerun);
  if (saved) saved.hidden = rank > 0;
  for (const other of all("[data-rank]", article)) other.hidden = !byRank.has(Number(other.dataset.rank));
}

function showArticles(matching) {
  const byArticle = new Map(articles.map((article) => [article.id, new Map()]));
  for (const c of matching) {
    for (const [anchor, rank] of Object.entries(c.ranks)) byArticle.get(anchor).set(rank, c);
  }
  for (const article of articles) {
    article.hidden = !byArticle.get(article.id).size;
    if (!article.hidden) showRerun(article, byArticle.get(article.id));
  }
  for (const entry of all(".entry")) {
    const first = entry.querySelector("article:not([hidden])");
    for (const article of all("article", entry)) article.classList.toggle("chosen", article === first);
    entry.hidden = !first;
  }
  for (const section of all(".entries")) section.hidden = all(".entry", section).every((entry) => entry.hidden);
  if (byId("docker")) byId("docker").hidden = articles.every((article) => article.hidden);
}

function outcomeText(matching) {
  if (!matching.length) return "Nothing matches these filters.";
  const parts = all(".entries").map((section) => {
    const [shown, total] = [".entry:not([hidden])", ".entry"].map((selector) => all(selector, section).length);
    return `${shown} of ${total} ${section.id}`;
  });
  return `Showing ${[`${count(matching.length)} of ${count(cases.length)} cases`, ...parts].join(", ")}.`;
}

// The filters choose cases. A check or a finding stays in view while any of its cases does.
function applyFilters() {
  const chosen = filters();
  const matching = matchingCases(chosen);
  const rows = new Set(matching.map((c) => `check-${c.row}`));
  for (const row of all("#checks tbody tr")) row.hidden = !rows.has(row.id);
  if (byId("checks")) byId("checks").hidden = all("#checks tbody tr").every((row) => row.hidden);
  for (const cell of all("[data-adapter]")) cell.hidden = ![cell.dataset.adapter, ""].includes(chosen.adapter);
  showArticles(matching);

  const isFiltered = Object.values(chosen).some(Boolean);
  byId("clear").hidden = !isFiltered;
  byId("outcome").textContent = isFiltered ? outcomeText(matching) : "";
  byId("cases").hidden = !matching.length;
  byId("cases").tBodies[0].replaceChildren(...matching.slice(0, limit).map(caseRow));
  byId("matching").textContent = `${count(matching.length)} of ${count(cases.length)}`;
  byId("more").hidden = matching.length <= limit;
}

function setFilters(chosen) {
  for (const name of Object.keys(NO_FILTERS)) byId(name).value = chosen[name];
  limit = chosen.limit ?? PAGE_SIZE;
  applyFilters();
}

const linked = () => byId(location.hash.slice(1));
const isFilteredOut = (part) => Boolean(part?.closest("[hidden]"));

// In the history entry and not in the address, whose query may be a signature. The address loses a link to
// what the filters now hide, which would otherwise clear them on Back or a reload.
function remember() {
  const address = isFilteredOut(linked()) ? location.href.split("#")[0] : location.href;
  history.replaceState({ ...filters(), limit }, "", address);
}

// By a link, a typed address, Back or a reload. What is linked to and filtered out drops the filters.
function arrive() {
  const [now, then] = [{ ...filters(), limit }, history.state];
  if (then && Object.keys(now).some((name) => now[name] !== then[name])) setFilters(then);
  if (isFilteredOut(linked())) {
    setFilters(NO_FILTERS);
    linked().scrollIntoView();
    linked().focus({ preventScroll: true });
  }
  remember();
}

// The button moves far down or goes away, so the keyboard carries on from the first new row.
function showMore() {
  const shown = limit;
  setFilters({ ...filters(), limit: limit * 4 });
  remember();
  byId("cases").tBodies[0].rows[shown].focus();
}

async function copy(button) {
  const command = button.previousElementSibling;
  let copied = true;
  try {
    await navigator.clipboard.writeText(command.textContent);
  } catch {
    // A page served over plain HTTP, as CI artifacts often are, has no clipboard API.
    getSelection().selectAllChildren(command);
    copied = document.execCommand("copy");
  }
  button.textContent = copied ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

byId("filters").addEventListener("input", () => {
  setFilters(filters());
  remember();
});
byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("clear").addEventListener("click", () => {
  setFilters(NO_FILTERS);
  remember();
  byId("search").focus();
});
byId("more").addEventListener("click", showMore);
addEventListener("popstate", arrive);
for (const button of all(".copy")) button.addEventListener("click", () => copy(button));

for (const part of all(".scripted, .copy")) part.hidden = false;
setFilters(NO_FILTERS);
arrive();

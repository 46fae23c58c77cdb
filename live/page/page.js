// Asks the server for the fleet's figures and shows them. Names and texts only ever enter as textContent.

import { drawBeam, drawPower, drawSurface, signed, trendPath } from "./charts.js";

const REFRESH_MS = 500, STALE_MS = 3000, MANY_SITES = 12, OLD_S = 3, LONGEST_NAME = 28;
const $ = (id) => document.getElementById(id);
const cards = new Map();
let figures = null, selected = null, answeredAt = null, noticeTimer = null;

// The token comes in the link's fragment, which no request carries. It then leaves the address bar.
function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  sessionStorage.setItem("token", token);
  history.replaceState(null, "", location.pathname);
}

const words = (kind) => kind.replaceAll("_", " ");
const figure = (value, digits, unit) => (value === null ? "–" : `${signed(value, digits)}${unit}`);
const percent = (share) => figure(share === null ? null : 100 * share, 1, "%");
const beamText = (site) => site.direction_deg?.map((angle) => `${signed(angle)}°`).join(", ") ?? "";
const isOld = (site) => site.age_s === null || site.age_s > OLD_S;
const sitePath = (name) => `api/sites/${encodeURIComponent(name)}`;

function clock(seconds) {
  const whole = Math.floor(seconds), two = (value) => String(value).padStart(2, "0");
  const hours = Math.floor(whole / 3600), minutes = Math.floor(whole / 60) % 60;
  return `${hours ? `${hours}:${two(minutes)}` : minutes}:${two(whole % 60)}`;
}

function make(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// Leaves what has not changed alone, so that text can be selected.
function fill(element, children) {
  if (children.map((child) => child.textContent).join("") !== element.textContent) element.replaceChildren(...children);
}

function stateOf(site) {
  if (site.age_s === null && !site.alarms.length) return ["absent", "not yet here"];
  if (site.alarms.length) return ["alarm", words(site.alarms[0].kind)];
  if (isOld(site)) return ["absent", `silent for ${Math.round(site.age_s)} s`];
  if (site.trial?.outcome === "on_probation") return ["busy", "new model"];
  return [["tracking", "searching"].includes(site.activity) ? "ok" : "busy", site.activity];
}

function showHeadlines() {
  const { sites, phase, rollout, round, rounds } = figures;
  const alarms = sites.reduce((sum, site) => sum + site.alarms.length, 0);
  const healthy = sites.filter((site) => site.health === "ok" && !isOld(site)).length;
  document.title = `${alarms ? `(${alarms}) ` : ""}${figures.name} · risfleet live`;
  write($("fleet"), figures.name);
  write($("clock"), `${figures.simulated_clock ? "simulated time" : "running for"} ${clock(figures.time_s)}`);
  write($("healthy"), `${healthy} of ${sites.length}`);
  write($("alarms"), alarms ? String(alarms) : "None");
  $("alarms").className = alarms ? "alarm" : "ok";
  write($("loss"), figure(figures.mean_loss_db, 2, " dB"));
  write($("outage"), percent(figures.mean_outage_share));
  for (const each of document.querySelectorAll(".simulated")) each.hidden = figures.mean_loss_db === null;

  const recording = sites.filter((site) => site.sweeps < site.sweeps_wanted);
  const total = (key) => recording.reduce((sum, site) => sum + site[key], 0);
  let [text, done] = [sites.some((site) => site.wants_training) ? "Waiting to train" : "No site asks for training", null];
  if (phase === "training") [text, done] = [`Training: round ${round} of ${rounds}`, round / (rounds || 1)];
  else if (phase === "rolling out") [text, done] = [`Rolling out: stage ${rollout.stage} of ${rollout.stages}`, rollout.decided / rollout.sites];
  else if (recording.length) [text, done] = [`Recording: ${total("sweeps")} of ${total("sweeps_wanted")} sweeps`, total("sweeps") / total("sweeps_wanted")];
  write($("phase"), text);
  Object.assign($("progress"), { hidden: done === null, value: done ?? 0 });
  $("train").disabled = phase !== "steering";
}

async function select(name) {
  selected = name;
  await refresh();
  $("detail").scrollIntoView({ block: "nearest" });
}

function cardOf(name) {
  if (!cards.has(name)) {
    const card = $("card").content.firstElementChild.cloneNode(true);
    card.title = card.querySelector(".card-name").textContent = name;
    card.onclick = () => select(name);
    cards.set(name, card);
  }
  return cards.get(name);
}

function showSites(trends) {
  const many = figures.sites.length > MANY_SITES, wanted = $("filter").value.trim().toLowerCase();
  $("sites").classList.toggle("many", many);
  // Names often differ only at their ends, so cards are as wide as the longest.
  const letters = Math.min(Math.max(...figures.sites.map((site) => site.name.length)), LONGEST_NAME);
  $("sites").style.setProperty("--name-width", `${0.5 * letters}rem`);
  $("filter").hidden = !many;
  figures.sites.forEach((site, index) => {
    const card = cardOf(site.name), [tone, state] = stateOf(site);
    card.className = `card ${tone}${isOld(site) ? " silent" : ""}`;
    card.hidden = !site.name.toLowerCase().includes(wanted);
    card.setAttribute("aria-pressed", site.name === selected);
    write(card.querySelector(".card-power"), figure(site.power_dbm, 1, " dBm"));
    write(card.querySelector(".card-state"), state);
    write(card.querySelector(".card-beam"), beamText(site));
    if (trends) card.querySelector("path").setAttribute("d", trendPath(trends[index]));
  });
  // In a large fleet, those that need a look come first.
  const rank = (site) => (many ? ["alarm", "absent", "ok"].indexOf(site.health) : 0);
  const order = figures.sites.toSorted((a, b) => rank(a) - rank(b)).map((site) => cardOf(site.name));
  const shown = $("sites").children;
  if (order.length !== shown.length || order.some((card, at) => card !== shown[at])) $("sites").replaceChildren(...order);
  $("no-match").hidden = order.some((card) => !card.hidden);
}

function showEvents() {
  const line = (event) => {
    const open = (click) => (click.preventDefault(), select(event.site));
    const who = event.site === null ? "fleet" : Object.assign(make("a", event.site), { href: "#detail", onclick: open });
    const item = make("li", make("time", clock(event.time_s)), make("span", make("b", who), event.text));
    item.className = { alarm: "alarm", cleared: "ok", restart: "busy" }[event.kind] ?? "";
    return item;
  };
  fill($("events"), figures.events.toReversed().map(line));
}

function showDetail(site, { recent, surface }) {
  const [tone, state] = stateOf(site);
  Object.assign($("detail"), { hidden: false, className: `panel${isOld(site) ? " silent" : ""}` });
  write($("name"), site.name);
  write($("state"), state);
  $("state").className = `badge ${tone}`;
  const alarm = ({ kind, text, since_s }) => make("li", make("b", `${words(kind)} at ${clock(since_s)}`), text);
  fill($("site-alarms"), site.alarms.map(alarm));
  drawPower($("power"), recent, figures.time_s);
  drawBeam($("beam"), recent);
  drawSurface($("surface"), surface);
  const [azimuth, elevation] = site.direction_deg ?? [];
  write($("beam-text"), site.direction_deg ? `azimuth ${signed(azimuth, 1)}°, elevation ${signed(elevation, 1)}°` : "direction not known");
  write($("pattern-text"), site.pattern ?? "");
  const facts = [
    ["Model", site.model],
    ["Readings", site.readings.toLocaleString("en")],
    site.loss_db !== null && ["Mean loss", figure(site.loss_db, 2, " dB")],
    site.outage_share !== null && ["Outage", percent(site.outage_share)],
    ["Longest pause", figure(site.longest_pause_s, 2, " s")],
    site.sweeps_wanted > 0 && ["Sweeps", `${site.sweeps} of ${site.sweeps_wanted}`],
  ];
  fill($("facts"), facts.filter(Boolean).map(([name, value]) => make("div", make("dt", name), make("dd", value))));
  write($("trial"), site.trial ? `This site ${site.trial.text}.` : site.model === "none" ? "With no model, it steers by what it knows of its surface." : "");
  $("rollback").disabled = !site.can_roll_back;
}

function showFreshness() {
  const ageMs = answeredAt === null ? performance.now() : Date.now() - answeredAt, stale = ageMs > STALE_MS;
  document.body.classList.toggle("stale", stale);
  $("stale").hidden = !stale;
  const since = answeredAt === null ? "" : ` These figures are from ${new Date(answeredAt).toLocaleTimeString()}.`;
  write($("stale"), `The server does not answer.${since}`);
  if (!stale && answeredAt === null) return;
  write($("freshness"), stale ? `stale for ${clock(ageMs / 1000)}` : "live");
  $("freshness").className = `badge ${stale ? "alarm" : "ok"}`;
}

async function ask(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(5000) });
  if (!response.ok) throw new Error(`${path}: ${response.status}`);
  return response.json();
}

async function refresh() {
  const status = await ask("api/status");
  const site = status.sites.find((each) => each.name === selected) ?? status.sites.find((each) => each.alarms.length) ?? status.sites[0];
  selected = site.name;
  const [detail, trends] = await Promise.all([ask(sitePath(site.name)), status.sites.length > MANY_SITES ? null : ask("api/trends")]);
  if (selected !== site.name) return; // Another was chosen meanwhile.
  [figures, answeredAt] = [status, Date.now()];
  showHeadlines();
  showSites(trends);
  showEvents();
  showDetail(site, detail);
  showFreshness();
}

async function change(path, done) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(sessionStorage.getItem("token") ?? "")}` };
  const response = await fetch(path, { method: "POST", headers, signal: AbortSignal.timeout(5000) }).catch(() => null);
  const text = !response ? "The server does not answer." : response.ok ? done : await response.text();
  Object.assign($("notice"), { hidden: false, textContent: text });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => ($("notice").hidden = true), 6000);
}

$("train").onclick = () => change("api/train", "The fleet will train.");
$("rollback").onclick = () => change(`${sitePath(selected)}/rollback`, `${selected} will go back to its previous model.`);
$("filter").oninput = () => showSites(null);
addEventListener("hashchange", takeToken);
takeToken();
setInterval(showFreshness, REFRESH_MS);
for (;;) {
  await refresh().catch((error) => console.warn(error));
  await new Promise((wake) => setTimeout(wake, figures?.sites.length > MANY_SITES ? 2 * REFRESH_MS : REFRESH_MS));
}

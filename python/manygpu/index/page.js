"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const field = (id) => document.getElementById(id);
const distinct = (values) => [...new Set(values)];
const NO_GPU = "none";
const FREE_THREADED = /\dt$/;
const TORCH_INDEX = "https://download.pytorch.org/whl/";

// `append` makes a text node of every string, so a wheel's text is never read as markup.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Keeps the visitor's choice where it can, and otherwise takes the last usual value.
function offer(id, values) {
  const select = field(id);
  const usual = values.findLast((value) => !FREE_THREADED.test(value)) ?? values.at(-1);
  const chosen = values.includes(select.value) ? select.value : usual;
  select.replaceChildren(...values.map((value) => new Option(value)));
  select.value = chosen;
  select.parentElement.hidden = values.length === 0;
}

function offerGpus() {
  field("gpu").append(new Option("Choose your GPU", ""));
  if (data.wheels.some((wheel) => wheel.targets.length === 0)) {
    field("gpu").append(new Option("No GPU", NO_GPU));
  }
  for (const gpu of data.gpus) {
    const options = [gpu.target, ...gpu.cards].map((name) => new Option(name, gpu.target));
    field("gpu").append(element("optgroup", { label: gpu.target }, ...options));
  }
}

function offerBuilds() {
  const wheels = wheelsOfProject();
  const inUse = (key) => data[key].filter((each) => wheels.some((w) => w[key].includes(each)));
  offer("torch", inUse("torches"));
  offer("python", inUse("pythons"));
  offer("processor", distinct(wheels.flatMap((wheel) => wheel.processors)).sort());
}

function wheelsOfProject() {
  return data.wheels.filter((wheel) => wheel.project === field("project").value);
}

// A GH200 or a Jetson is sold with one kind of processor, so the visitor has no choice to make.
const isArmCard = () => data.armCards.includes(field("gpu").selectedOptions[0].text);
const processor = () => (isArmCard() ? "aarch64" : field("processor").value);

// The wheel's target that the chosen GPU would load.
function loadedTarget(wheel) {
  const gpu = data.gpus.find((each) => each.target === field("gpu").value);
  return gpu?.runs.find((target) => wheel.targets.some((row) => row.target === target));
}

const needsJit = (wheel) => Boolean(loadedTarget(wheel)?.startsWith("compute_"));
const hasFailed = (wheel) =>
  wheel.targets.some((row) => row.failed && row.target === loadedTarget(wheel));

function fits(wheel) {
  return (
    (field("gpu").value === NO_GPU ? wheel.targets.length === 0 : loadedTarget(wheel)) &&
    (wheel.torches.length === 0 || wheel.torches.includes(field("torch").value)) &&
    wheel.pythons.includes(field("python").value) &&
    wheel.processors.includes(processor())
  );
}

const quoted = (word) =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
const address = (path) => new URL(path.split("/").map(encodeURIComponent).join("/"), location).href;

const pip = () => (field("installer").value === "uv" ? ["uv", "pip"] : ["pip"]);
const commandBlock = (...lines) =>
  element("pre", {}, lines.map((words) => [...pip(), ...words].map(quoted).join(" ")).join("\n"));

// Any vendor's build of that version satisfies an installer, so the one that is there must go.
function torchSteps(wheel) {
  if (!wheel.toolkit || wheel.torches.length === 0) return [];
  const torch = field("torch").value;
  const series = torch.split(".").length === 2 ? ".*" : "";
  const [requirement, wanted] =
    torch === "later" ? ["torch", "PyTorch"] : [`torch==${torch}${series}`, `PyTorch ${torch}`];
  return [
    element("p", {}, `Unless you have ${wanted} for ${wheel.toolkit} already, install it first:`),
    commandBlock(
      ["uninstall", ...(field("installer").value === "uv" ? [] : ["--yes"]), "torch"],
      ["install", requirement, "--index-url", TORCH_INDEX + wheel.toolkit],
    ),
    element("p", {}, "Then install the wheel:"),
  ];
}

function installSteps(wheel) {
  // PyPI takes no local version, so nothing there can answer to one. Any other version it might.
  const requirement = wheel.version.includes("+")
    ? `${wheel.project}==${wheel.version}`
    : `${wheel.project} @ ${address(wheel.path)}#sha256=${wheel.sha256}`;
  const index = address(`${wheel.channel}/`);
  return [...torchSteps(wheel), commandBlock(["install", requirement, "--extra-index-url", index])];
}

function evidenceTable(wheel) {
  const row = (tag, cells, className = "") =>
    element("tr", { className }, ...cells.map((cell) => element(tag, {}, cell)));
  const rows = wheel.targets.map((each) => {
    const isYours = each.target === loadedTarget(wheel);
    const cells = [
      each.target + (isYours ? " (your GPU)" : ""),
      each.failed ? "failed its test" : each.evidence,
      each.launched ? `${each.launched} of ${each.kernels} ran` : String(each.kernels),
      each.library,
    ];
    return row("td", cells, isYours ? "yours" : "");
  });
  return element("table", {}, row("th", ["target", "evidence", "kernels", "library"]), ...rows);
}

function describe(wheel) {
  const notes = [
    wheel.summary,
    wheel.driver && `It needs NVIDIA's driver ${wheel.driver} or later.`,
    needsJit(wheel) &&
      "It has no machine code for this GPU. The driver compiles it at first use, " +
        "and must be as new as the CUDA that built the wheel.",
    ...wheel.unchecked.map((subject) => `Not checked: ${subject}.`),
  ];
  const link = element("a", { href: address(wheel.path) }, wheel.path.split("/").at(-1));
  return element(
    "article",
    {},
    element("h2", {}, `${wheel.project} ${wheel.version}`),
    ...notes.filter(Boolean).map((note) => element("p", {}, note)),
    ...(hasFailed(wheel)
      ? [element("p", {}, "Its test failed for this GPU, so do not install it.")]
      : installSteps(wheel)),
    wheel.targets.length > 0 ? evidenceTable(wheel) : "",
    element("p", {}, link, ` (${wheel.size})`),
  );
}

// The wheels of the newest release that has a sound one, best first.
function chosenWheels() {
  const fitting = wheelsOfProject().filter(fits);
  const sound = fitting.filter((wheel) => !hasFailed(wheel));
  const newest = sound.find((wheel) => !wheel.isPrerelease) ?? sound[0] ?? fitting[0];
  return fitting
    .filter((wheel) => wheel.release === newest.release)
    .sort((a, b) => hasFailed(a) - hasFailed(b) || needsJit(a) - needsJit(b));
}

function answer() {
  const advice = field("gpu").value
    ? `No wheel for ${processor()} fits this GPU with this PyTorch and Python.`
    : "Choose your GPU to get the command that installs the right wheel.";
  field("processor").parentElement.hidden = isArmCard();
  const articles = chosenWheels().map(describe);
  field("answer").replaceChildren(...(articles.length > 0 ? articles : [element("p", {}, advice)]));
}

const projects = distinct(data.wheels.map((wheel) => wheel.project)).sort();
field("project").append(...projects.map((project) => new Option(project)));
offerGpus();
offerBuilds();
answer();
field("project").addEventListener("change", offerBuilds);
document.forms[0].addEventListener("change", answer);

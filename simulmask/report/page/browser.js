// The sentence browser. Text reaches the page through append() only, so it stays text.
const CELL = 16;
const LETTER = 7.2; // about as wide as a label's letters

function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// The text's words or characters, whichever there are `count` of.
function units(text, count) {
  if (typeof text !== "string") return undefined;
  return [text.match(/\S+/gu), text.match(/\S/gu)].find((found) => found?.length === count);
}

function drawPath(source, { text, delays, length }, tone) {
  // A speech log counts milliseconds, so it gets a scale in place of words.
  const own = units(source, length) ??
    Array.from({ length: 20 }, (_, step) => `${Math.round((length * (step + 1)) / 20)}`);
  // A talk's word may be written outside its sentence. One column on that side stands for all of it.
  const before = delays.some((delay) => delay < 0) ? ["(before)"] : [];
  const after = delays.some((delay) => delay > length) ? ["(after)"] : [];
  const read = [...before, ...own, ...after];
  const written = units(text, delays.length) ?? delays.map((_, row) => `${row + 1}`);
  const longest = (labels) => LETTER * Math.max(1, ...labels.map((label) => label.length));
  const left = longest(written) + 10;
  const top = 0.87 * longest(read) + 14;
  const right = left + CELL * read.length;
  const bottom = top + CELL * written.length;
  const [start, end] = [left + CELL * before.length, right - CELL * after.length];
  const x = (delay) => (delay < 0 ? left + CELL / 2 : delay > length ? right : start + ((end - start) * delay) / (length || 1));
  const edges = [...before.map(() => start), ...after.map(() => end)].map((edge) => `M${edge} ${top}V${bottom}`);
  const y = (row) => top + CELL * row;
  const grid = [
    ...read.map((_, column) => `M${left + CELL * (column + 1)} ${top}V${bottom}`),
    ...written.map((_, row) => `M${left} ${y(row + 1)}H${right}`),
  ];
  const route = delays.map((delay, row) => `H${x(delay)}V${y(row + 1)}`).join("");
  const width = right + longest(read) / 2;
  return svg(
    "svg",
    {
      class: tone, width, style: `min-width: ${0.7 * width}px`, viewBox: `0 0 ${width} ${bottom + 4}`,
      role: "img", "aria-label": `Delays: ${delays}`,
    },
    ...delays.map((delay, row) => svg("rect", { x: left, y: y(row), width: x(delay) - left, height: CELL })),
    svg("path", { class: "grid", d: grid.join("") }),
    svg("path", { class: "edge", d: edges.join("") }),
    svg("path", { class: "route", d: `M${left} ${top}${route}H${right}` }),
    ...read.map((word, column) =>
      svg("text", { transform: `translate(${left + CELL * (column + 0.6)} ${top - 5}) rotate(-60)` }, word)),
    ...written.map((word, row) => svg("text", { x: left - 6, y: y(row + 1) - 4, "text-anchor": "end" }, word)),
  );
}

function setUp(root) {
  const data = JSON.parse(root.querySelector("script").textContent);
  const control = (name) => root.querySelector(`[name=${name}]`);
  let listed = [];
  let place = 0;

  // The chosen runs' outputs for one sentence.
  const outputs = (row) =>
    ["first", "second"].filter((tone) => control(tone).value).map((tone) => {
      const run = data.runs[control(tone).value];
      const [text, delays, length, quality, latency, trouble, flags] = run.outputs[row];
      return { tone, name: run.name, text, delays, length, quality, latency, trouble, flags };
    });
  const orders = {
    index: () => 0,
    quality: ([one]) => one.quality ?? 0,
    latency: ([one]) => -(one.latency ?? 0),
    gap: ([one, other = one]) => -Math.abs(one.quality - other.quality),
    flags: (chosen) => -chosen.flatMap((one) => one.flags).length,
  };

  function hasWantedFlag(row) {
    const wanted = control("flag").value;
    return !wanted || outputs(row).some(({ flags }) => (wanted === "any" ? flags.length : flags.includes(wanted)));
  }

  function list() {
    const wanted = control("find").value.toLowerCase();
    const keys = data.sentences.map((_, row) => orders[control("order").value](outputs(row)));
    const texts = (row) => [...data.sentences[row].slice(0, 2), ...outputs(row).map((one) => one.text)];
    listed = [...keys.keys()]
      .filter(hasWantedFlag)
      .filter((row) => texts(row).join("\n").toLowerCase().includes(wanted))
      .sort((one, other) => keys[one] - keys[other]);
  }

  function show(wanted) {
    place = Math.max(0, Math.min(wanted, listed.length - 1));
    root.querySelector("output").value = listed.length ? `${place + 1} of ${listed.length}` : "no match";
    const entries = [];
    const paths = [];
    const entry = (name, tone, ...content) =>
      entries.push(html("dt", { class: tone }, name), html("dd", { dir: "auto" }, ...content));
    if (listed.length) {
      const [source, reference, number] = data.sentences[listed[place]];
      entry(`Source ${number}`, "", `${source ?? ""}`);
      if (reference) entry("Reference", "", reference);
      for (const one of outputs(listed[place])) {
        const scores = ["quality", "latency"].filter((kind) => one[kind] !== null)
          .map((kind) => `${data[kind]} ${one[kind].toFixed(2)}`);
        const notes = html("small", { dir: "ltr" }, [...scores, one.trouble].filter(Boolean).join(", "));
        entry(one.name, one.tone, one.text, notes, ...one.flags.map((flag) => html("mark", {}, flag)));
        if (one.delays.length) paths.push(drawPath(source, one, one.tone));
      }
    }
    root.querySelector("dl").replaceChildren(...entries);
    root.querySelector(".paths").replaceChildren(...paths);
  }

  for (const name of ["first", "second"]) {
    control(name).append(...data.runs.map((run, value) => html("option", { value }, run.name)));
    control(name).oninput = () => {
      const current = listed[place];
      list();
      show(listed.indexOf(current));
    };
  }
  if (data.runs.length > 1) control("second").value = data.runs.length - 1;
  control("flag").append(...data.flags.map((value) => html("option", { value }, value)));
  control("order").oninput = control("flag").oninput = control("find").oninput = () => {
    list();
    show(0);
  };
  control("previous").onclick = () => show(place - 1);
  control("next").onclick = () => show(place + 1);
  list();
  show(0);
}

document.querySelectorAll(".browser").forEach(setUp);

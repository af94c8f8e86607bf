// One output's READ/WRITE path: the source across, the written words down.
const CELL = 16;
const LETTER = 7.2; // about as wide as a label's letters
const LONGEST_LABEL = 20;
const MOST_CELLS = 60; // on either side; a longer path, such as a whole talk's, is drawn to scale
const SCALED = { left: 48, top: 40, width: 400, height: 260 };

// The text's words or characters, whichever there are `count` of.
function units(text, count) {
  if (typeof text !== "string") return undefined;
  return [text.match(/\S+/gu), text.match(/\S/gu)].find((found) => found?.length === count);
}

function drawPath(source, output, unit) {
  const own = units(source.text, output.length);
  const isLong = Math.max(own?.length ?? 0, output.delays.length) > MOST_CELLS;
  const { width, height, parts } = isLong ? toScale(output, unit) : wordByWord(own, source.direction, output);
  const described = isLong ? `The path of ${output.delays.length} written words` : `Delays: ${output.delays}`;
  return svg("svg", {
    width, height, style: `min-width: ${0.7 * width}px`, viewBox: `0 0 ${width} ${height}`,
    role: "img", "aria-label": described,
  }, ...parts);
}

function label(word, direction) {
  const letters = [...word];
  const text = letters.length > LONGEST_LABEL ? `${letters.slice(0, LONGEST_LABEL - 1).join("")}…` : word;
  return direction === "rtl" ? `\u2067${text}\u2069` : text;
}

function wordByWord(words, sourceDirection, { text, delays, length, direction }) {
  // A speech log counts milliseconds, so it gets a scale in place of words.
  const own = words?.map((word) => label(word, sourceDirection)) ??
    Array.from({ length: 20 }, (_, step) => `${Math.round((length * (step + 1)) / 20)}`);
  // A talk's word may be written outside its sentence. One column on that side stands for all of it.
  const before = delays.some((delay) => delay < 0) ? ["(before)"] : [];
  const after = delays.some((delay) => delay > length) ? ["(after)"] : [];
  const read = [...before, ...own, ...after];
  const written = units(text, delays.length)?.map((word) => label(word, direction)) ?? delays.map((_, row) => `${row + 1}`);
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
  const parts = [
    ...delays.map((delay, row) => svg("rect", { x: left, y: y(row), width: x(delay) - left, height: CELL })),
    svg("path", { class: "grid", d: grid.join("") }),
    svg("path", { class: "edge", d: edges.join("") }),
    svg("path", { class: "route", d: `M${left} ${top}${route}H${right}` }),
    ...read.map((word, column) =>
      svg("text", { transform: `translate(${left + CELL * (column + 0.6)} ${top - 5}) rotate(-60)` }, word)),
    ...written.map((word, row) => svg("text", { x: left - 6, y: y(row + 1) - 4, "text-anchor": "end" }, word)),
  ];
  return { width: right + longest(read) / 2, height: bottom + 4, parts };
}

function toScale({ delays, length }, unit) {
  const { left, top, width, height } = SCALED;
  const x = (delay) => (left + (width * Math.max(0, Math.min(delay, length))) / (length || 1)).toFixed(1);
  const y = (row) => (top + (height * row) / delays.length).toFixed(1);
  const route = `M${left} ${top}${delays.map((delay, row) => `H${x(delay)}V${y(row + 1)}`).join("")}`;
  const [across, down] = [length, delays.length].map(roundSteps);
  const grid = [...across.map((at) => `M${x(at)} ${top}v${height}`), ...down.map((at) => `M${left} ${y(at)}h${width}`)];
  const inSeconds = unit === "ms" && across[1] >= 1000;
  const parts = [
    svg("path", { class: "read", d: `${route}H${left}Z` }),
    svg("path", { class: "grid", d: grid.join("") }),
    svg("path", { class: "route", d: `${route}H${left + width}` }),
    svg("text", { x: left, y: 12 }, `${inSeconds ? "seconds" : unit} read →, written ↓`),
    ...across.map((at) => svg("text", { x: x(at), y: top - 6, "text-anchor": "middle" }, `${inSeconds ? at / 1000 : at}`)),
    ...down.slice(1).map((at) => svg("text", { x: left - 6, y: +y(at) + 4, "text-anchor": "end" }, `${at}`)),
  ];
  return { width: left + width + 24, height: top + height + 8, parts };
}

// From 0 to at most `end`, in at most six steps.
function roundSteps(end) {
  const power = 10 ** Math.floor(Math.log10(Math.max(end / 6, 1)));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= end / 6);
  return Array.from({ length: Math.floor(end / step) + 1 }, (_, count) => count * step);
}

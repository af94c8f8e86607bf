// One sentence's READ/WRITE path: source words across, written chunks down.
import { svg } from "./dom.js";

const LEFT = 104;
const TOP = 78;
const SLANT = 44; // room for the last slanted label

const label = (text) => {
  const letters = [...text.trim()];
  return letters.length > 13 ? `${letters.slice(0, 12).join("")}…` : letters.join("");
};
const within = (least, value, most) => Math.max(least, Math.min(value, most));

export function drawPath({ reads, writes }, chosen, room) {
  const across = within(15, (room.width - LEFT - SLANT) / Math.max(reads.length, 8), 40);
  const down = within(14, (room.height - TOP - 8) / Math.max(writes.length + 1, 8), 24);
  const x = (words) => LEFT + across * words;
  const y = (chunks) => TOP + down * chunks;
  const [right, bottom] = [x(reads.length), y(writes.length)];
  const mark = (row) => (writes[row] === chosen ? "chosen" : "");

  const grid = [
    ...reads.map((_, column) => `M${x(column + 1)} ${TOP}V${bottom}`),
    ...writes.map((_, row) => `M${LEFT} ${y(row + 1)}H${right}`),
  ];
  const route = writes.map(({ read }, row) => `H${x(read)}V${y(row + 1)}`).join("");
  const crosses = reads.flatMap(({ takenBack, written }, column) => {
    if (takenBack === null) return [];
    const d = `M${x(column) - 3.5} ${y(written + 0.55) - 3.5}l7 7m0 -7l-7 7`;
    return svg("path", { class: "cross", d }, svg("title", {}, `Taken back: ${takenBack || "the end"}`));
  });
  return svg(
    "svg",
    {
      width: right + SLANT, height: bottom + down, role: "img",
      "aria-label": `Source words read for each chunk: ${writes.map(({ read }) => read).join(", ")}`,
    },
    ...writes.map(({ read }, row) =>
      svg("rect", { class: mark(row), x: LEFT, y: y(row), width: across * read, height: down })),
    svg("path", { class: "grid", d: grid.join("") }),
    svg("path", { class: "route", d: `M${LEFT} ${TOP}${route}H${right}` }),
    ...crosses,
    ...reads.map(({ text }, column) =>
      svg("text", { transform: `translate(${x(column + 0.5)} ${TOP - 7}) rotate(-50)` }, label(text))),
    ...writes.map(({ text }, row) =>
      svg("text", { class: mark(row), x: LEFT - 8, y: y(row + 0.5) + 4, "text-anchor": "end" }, label(text))),
  );
}

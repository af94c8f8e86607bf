// From what stands in the box to what is translated. There, a line break ends a sentence.
const FINAL_STOP = /\p{Sentence_Terminal}[\p{Pe}\p{Pf}"'“]*\s*$/u;
const LIST_ITEM = /^\s*([•◦▪‣●○■□☐☑✓・]|[-–*+·]\s|\(?(\d{1,2}|[a-z]|[ivx]{2,4})[.)]\s|\d{1,2}[、）])/;
const FULL_LINE = { word: 40, character: 16 }; // prose is not wrapped at fewer characters

// Spelt as the server will, so that both count the same letters.
const spelt = (text) => text.toWellFormed().normalize("NFC").replaceAll("\ufeff", "").replace(/[\x1c-\x1f\x85]/g, " ");
const endsInStop = (text) => FINAL_STOP.test(text.slice(-40));
export const onlyLetters = (text) => spelt(text).replace(/\s/g, "");
export const letters = (text) => onlyLetters(text).length;
export const gapOf = (unit) => (unit === "word" ? " " : "");

// While the last word `isBeingTyped` it is held back, to be corrected.
export function toTranslate(typed, unit, isBeingTyped) {
  const gap = gapOf(unit);
  const paragraphs = spelt(typed).split(/\n\s*\n/).map((paragraph) => paragraph.split("\n"));
  const unwrapped = (lines) => lines.map((line, row) =>
    (row ? gap + (isWrapped(lines[row - 1], line, unit) ? "" : "\n") : "") + line).join("");
  const text = paragraphs.map(unwrapped).join(`${gap}\n`);
  const endsInList = unwrapped(paragraphs.at(-1)).includes("\n");
  if (!isBeingTyped && (endsInStop(text) || endsInList)) return `${text}${gap}\n`;
  let end = text.length;
  while (gap && end && /\S/.test(text[end - 1])) end--;
  return text.slice(0, end);
}

// True if `next` goes on with the sentence of `line`, unlike a list's item or what follows a heading.
function isWrapped(line, next, unit) {
  if (LIST_ITEM.test(next)) return false;
  if (/^\s*(\p{Ll}|$)/u.test(next) || /[,，、]\s*$/.test(line)) return true;
  return line.length >= FULL_LINE[unit] && (!LIST_ITEM.test(line) || /^\s/.test(next));
}

export function sharedLength(one, other) {
  let length = 0;
  while (length < one.length && one[length] === other[length]) length++;
  return length;
}

// Where the text has had `count` more letters, from `start` on.
export function afterLetters(text, start, count) {
  let end = start;
  for (; count && end < text.length; end++) count -= /\S/.test(text[end]);
  return end;
}

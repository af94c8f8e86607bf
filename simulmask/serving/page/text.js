// From what stands in the box to what is translated. There, a line break ends a sentence.
const FINAL_STOP = /\p{Sentence_Terminal}[\p{Pe}\p{Pf}"'“]*\s*$/u;

export const endsInStop = (text) => FINAL_STOP.test(text.slice(-40));
export const letters = (text) => text.replace(/\s/g, "").length;

// `gap` stands between words. While the last one `isBeingTyped` it is held back, to be corrected.
export function toTranslate(typed, gap, isBeingTyped) {
  // Spelt as the server will, so that both count the same letters.
  const spelt = typed.toWellFormed().normalize("NFC").replaceAll("\ufeff", "").replace(/[\x1c-\x1f\x85]/g, " ");
  const text = spelt.replace(/\n(\s*\n)?/g, (_, empty) => (empty ? `${gap}\n` : gap));
  if (!isBeingTyped && endsInStop(text)) return `${text}${gap}\n`;
  let end = text.length;
  while (gap && end && /\S/.test(text[end - 1])) end--;
  return text.slice(0, end);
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

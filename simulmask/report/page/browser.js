// The sentence browser.
function setUp(root) {
  const data = JSON.parse(root.querySelector("script").textContent);
  const control = (name) => root.querySelector(`[name=${name}]`);
  let listed = [];
  let place = 0;

  // The chosen runs' outputs for one sentence.
  const outputs = (row) =>
    ["first", "second"].filter((tone) => control(tone).value).map((tone) => {
      const run = data.runs[control(tone).value];
      const [text, delays, length, quality, latency, trouble, flags, direction] = run.outputs[row];
      return { tone, name: run.name, text, delays, length, quality, latency, trouble, flags, direction };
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
    root.querySelector(".sentence").replaceChildren(...(listed.length ? sentence(listed[place]) : []));
  }

  function sentence(row) {
    const [text, reference, number, direction, referenceDirection] = data.sentences[row];
    const entry = (name, content, dir) => [html("dt", {}, name), html("dd", { class: "text", dir }, content)];
    return [
      html("dl", {}, ...entry(`Source ${number}`, `${text ?? ""}`, direction), ...(reference ? entry("Reference", reference, referenceDirection) : [])),
      html("div", { class: "outputs" }, ...outputs(row).map((output) => figure({ text, direction }, output))),
    ];
  }

  // A run's name, text and path are one block, which a page break does not part.
  function figure(source, output) {
    const scores = [["quality", ""], ["latency", data.unit]].filter(([kind]) => output[kind] !== null)
      .map(([kind, unit]) => `${data[kind]} ${output[kind].toFixed(2)} ${unit}`.trim());
    const notes = html("small", {}, [...scores, output.trouble].filter(Boolean).join(", "));
    return html(
      "figure",
      { class: output.tone },
      html("figcaption", {}, html("bdi", {}, output.name), notes, ...output.flags.map((flag) => html("mark", {}, flag))),
      html("p", { class: "text", dir: output.direction }, output.text),
      html("div", { class: "scroll path" }, output.delays.length ? drawPath(source, output, data.source_unit) : ""),
    );
  }

  for (const name of ["first", "second"]) {
    control(name).append(...data.runs.map((run, value) => html("option", { value, title: run.name }, run.short)));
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

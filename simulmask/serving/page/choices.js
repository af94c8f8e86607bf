// One panel's form: its policy, search, target language and tail.
import { html } from "./dom.js";

const OFFERS = { policy: "policies", search: "searches" };
const TAILS = [0, 1, 2, 3, 5]; // tokens that are left off the draft's end

const number = ({ value }) => (value ? +value : null);
const tailName = (tokens) => (tokens ? `all but ${tokens} token${tokens > 1 ? "s" : ""}` : "the whole draft");

export class Choices {
  #form;
  #about;
  #touched = new Set(); // what the user has chosen; the rest follows the server

  constructor(form, onChange) {
    this.#form = form;
    form.onsubmit = (event) => event.preventDefault();
    form.onchange = ({ target }) => {
      this.#touched.add(target.closest("[data-of]")?.dataset.of ?? target.name);
      if (target.name in OFFERS) this.#showSettings(target.name);
      onChange();
    };
  }

  // Fills the form with what a server offers. Returns the names of the user's choices that it lacks.
  offer(about, policy) {
    const kept = [...this.#touched].map((name) => [name, this.#field(name).selectedOptions[0], this.#settings(name)]);
    const options = {
      policy: Object.keys(about.policies).map((name) => [name, name]),
      search: Object.keys(about.searches).map((name) => [name, name]),
      target: about.targets.map(({ code, name }) => [code, name]),
      // A client can change the server's own tail, but not turn it off.
      tail: [...new Set([about.tail, ...TAILS])].map((tokens) => [tokens ?? "", tokens === null ? "off" : tailName(tokens)]),
    };
    this.#about = about;
    for (const name in options) this.#field(name).replaceChildren(...options[name].map(([value, text]) => html("option", { value }, text)));
    this.#field("target").parentElement.hidden = about.targets.length < 2;
    for (const group in OFFERS) this.#showSettings(group);
    this.#choose("policy", policy.name, policy);
    const lost = kept.filter(([name, { value }, settings]) => !this.#choose(name, value, settings));
    for (const [name] of lost) this.#touched.delete(name);
    return lost.map(([name, { text }]) => `the ${name} ${text}`);
  }

  get target() {
    return this.#about.targets[this.#field("target").selectedIndex];
  }

  // The fields of the `start` message.
  get start() {
    const chosen = (group) => ({ name: this.#field(group).value, ...this.#settings(group) });
    return {
      policy: chosen("policy"), search: chosen("search"), tail: number(this.#field("tail")),
      target_lang: this.#field("target").selectedIndex ? this.target.code : null,
    };
  }

  // In a few words, for when the form is folded away.
  get summary() {
    const { policy: { name, ...settings }, search } = this.start;
    const main = Object.entries(settings).slice(0, 1).map(([key, value]) => `${key}=${value ?? "none"}`);
    return [[name, ...main].join(", "), search.name, this.target.name].join(" · ");
  }

  // False if it is not on offer.
  #choose(name, value, settings) {
    const isOffered = [...this.#field(name).options].some((option) => option.value === value);
    if (isOffered) this.#field(name).value = value;
    if (isOffered && name in OFFERS) this.#showSettings(name, settings);
    return isOffered;
  }

  #settings(group) {
    return Object.fromEntries([...this.#form.querySelectorAll(`[data-of=${group}] input`)].map((input) => [input.name, number(input)]));
  }

  // A search's first number is its main one, and the others would crowd the panel.
  #showSettings(group, given = {}) {
    const defaults = this.#about[OFFERS[group]][this.#field(group).value];
    const numbers = Object.entries(defaults).filter(([, value]) => value === null || typeof value === "number");
    const inputs = numbers.slice(0, group === "search" ? 1 : undefined).map(([name, usual]) => {
      const value = (name in given ? given[name] : usual) ?? "";
      return html("label", {}, `${name} `, html("input", { type: "number", step: "any", placeholder: "none", name, value }));
    });
    this.#form.querySelector(`[data-of=${group}]`).replaceChildren(...inputs);
    const off = this.#field("tail").querySelector("[value='']");
    if (off && group === "policy") off.text = "mask" in defaults ? "as mask says" : "off";
  }

  #field(name) {
    return this.#form.querySelector(`:scope > label > [name=${name}]`);
  }
}

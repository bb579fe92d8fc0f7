// The dialog for any directive. Its fields come from the syntax, and it shows the effect live.

import { ask } from "./api.js";
import { fill, h } from "./dom.js";
import { lookupPicker } from "./lookup-picker.js";
import { dialog, labelled, select, textBox } from "./overlays.js";
import { after, before, finding } from "./parts.js";
import { editTable, state } from "./store.js";

const LABELS = {
  COL: "Column",
  NEW: "New name",
  CHAR: "Character",
  KEY: "Key field",
  MIN: "Lower bound",
  MAX: "Upper bound",
  TEXT: "Replacement",
  by: "Subject column",
  using: "Own-value column",
  lower: "Ignore case and surrounding space",
  "<|<=|>|>=": "Keep rows that are",
  "is-null|not-null": "Keep rows where it",
  "left|right": "Side to keep",
  "in|not-in": "Keep rows that are",
  "year|month|day": "To the start of the",
};
const TYPING_PAUSE_MS = 150;

const labelFor = (role) => LABELS[role] ?? role[0].toUpperCase() + role.slice(1).toLowerCase();

function ordinaryField({ role, choices, optional, many, column }, initial) {
  if (choices?.length === 1) {
    const box = h("input", { type: "checkbox" });
    return {
      element: h("label.check", {}, box, labelFor(role)),
      read: () => (box.checked ? role : ""),
    };
  }
  if (many) {
    const lines = h("textarea", { rows: 4, required: !optional, spellcheck: "false" });
    const hint = `${optional ? "optional, " : ""}one on each line`;
    const element = h("div.wide", {}, labelled(`${labelFor(role)}s`, lines, hint));
    return { element, read: () => lines.value.split("\n").filter(Boolean) };
  }
  const names = state.table.columns.map(({ targetName }) => targetName).filter(Boolean);
  const options = column ? names : choices;
  const control = options
    ? select(optional || column ? ["", ...options] : options, initial)
    : textBox({ value: initial });
  // An empty replacement removes each match.
  control.required = !optional && role !== "TEXT";
  return fieldOf(labelFor(role), control, optional && "optional");
}

const fieldOf = (label, control, hint) => ({
  element: labelled(label, control, hint),
  read: () => control.value,
});

function columnField(form, chosen) {
  const fitting = state.table.columns.filter((column) => column.forms.includes(form.id));
  const control = select(
    fitting.map((column) => column.targetName),
    chosen,
  );
  control.required = true;
  return fieldOf(LABELS.COL, control);
}

/** The form's fields by role, which start from `initial`. */
function fieldsOf(form, initial, changed) {
  const lookup = form.fields.some(({ role }) => role === "LOOKUP") ? lookupPicker(changed) : null;
  function field(spec) {
    const { role } = spec;
    if (role === "COL")
      return form.calculates ? columnField(form, initial.COL) : { read: () => initial.COL };
    if (role === "LOOKUP") return { element: lookup.element, read: lookup.name };
    if (lookup?.fields[role]) return fieldOf(LABELS[role] ?? "Value field", lookup.fields[role]);
    return ordinaryField(spec, initial[role]);
  }
  const fields = form.fields.map((spec) => [spec.role, field(spec)]);
  return {
    elements: fields.map(([, { element }]) => element),
    values: () => Object.fromEntries(fields.map(([role, { read }]) => [role, read()])),
    lookup: () => lookup?.added(),
  };
}

function effect({ directive, values, findings, problem, remedy }) {
  const line = (pair) => h("div.pair", {}, before(pair), h("span.muted", {}, "→"), after(pair));
  return [
    h("code.directive", {}, directive),
    values.map(line),
    problem && h("p.muted", {}, problem),
    findings.filter(({ code }) => !(remedy && code === "source-in-clear")).map((f) => finding(f)),
  ];
}

export function openForm(first, column) {
  let [form, fields, timer, attempts] = [first, null, null, 0];
  const [help, area] = [h("p.muted"), h("div.fields")];
  const outcome = h("div.outcome", { "aria-live": "polite" });
  const cover = h("input", { type: "checkbox", checked: true });
  const coverText = h("span");
  const offer = h("label.check.offer", { hidden: true }, cover, coverText);
  const functions = select(
    state.forms.filter((each) => each.calculates).map((each) => each.id),
    form.id,
  );
  const trial = () => ({
    table: state.table.name,
    form: form.id,
    values: fields.values(),
    lookup: fields.lookup(),
  });

  function build(initial) {
    fields = fieldsOf(form, initial, changed);
    fill(help, form.help.replaceAll("`", ""));
    fill(area, fields.elements);
    changed();
  }

  function changed() {
    clearTimeout(timer);
    timer = setTimeout(showEffect, TYPING_PAUSE_MS);
  }

  async function showEffect() {
    const attempt = ++attempts;
    if (area.querySelector(":invalid")) {
      return fill(outcome, h("p.muted", {}, "For example: ", h("code", {}, form.example)));
    }
    const result = await ask("try", trial()).catch((failure) => ({ failure }));
    if (attempt !== attempts) return;
    if (result.failure) return fill(outcome, h("p.unfit", {}, result.failure.message));
    fill(outcome, effect(result));
    offer.hidden = !result.remedy;
    fill(
      coverText,
      "Also add ",
      h("code", {}, result.remedy),
      ". Left readable, it would give the new column away.",
    );
  }

  async function submit() {
    const { lookup } = trial();
    const { directive, remedy } = await ask("try", trial());
    const directives = remedy && cover.checked ? [directive, remedy] : [directive];
    await editTable("add", { directives, lookup });
  }

  area.oninput = changed;
  functions.onchange = () => {
    form = state.forms.find((each) => each.id === functions.value);
    build(fields.values());
  };
  build({ ...form.presets.at(-1)?.values, COL: column?.targetName });
  showEffect();
  const title = form.calculates ? "Add calculated column" : `${form.title}: ${column.targetName}`;
  const body = [form.calculates && labelled("Function", functions), help, area, outcome, offer];
  dialog({ title, body, action: "Add", submit });
  area.querySelector("input[type=text]:invalid")?.focus();
}

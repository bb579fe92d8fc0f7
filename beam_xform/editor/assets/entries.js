// The open table's transformations, in the order entered.

import { ask } from "./api.js";
import { $, count, h, showEach } from "./dom.js";
import { dialog, labelled, textBox } from "./overlays.js";
import { button, finding, remedyButton } from "./parts.js";
import { editTable, onChange, settled, state } from "./store.js";

async function confirmDelete(index) {
  await settled();
  const going = await ask("cascade", { table: state.table.name, index });
  const later = going.length - 1;
  const why = `The ${later > 1 ? `${later} entered after it go` : "one entered after it goes"} too`;
  dialog({
    title: `Delete ${count(going.length, "transformation")}?`,
    body: [
      later > 0 && h("p", {}, `${why}, since a transformation may depend on those before it.`),
      h(
        "ol.going",
        { start: index + 1 },
        going.map((text) => h("li", {}, h("code", {}, text))),
      ),
    ],
    action: "Delete",
    danger: true,
    submit: () => editTable("delete", { index }),
  });
}

function openEntry(index, directive, when) {
  const text = textBox({ value: directive, required: true });
  const condition = textBox({ value: when ?? "", placeholder: "country in DE FR" });
  const keyword = directive.trim().split(/\s/)[0].toLowerCase();
  const forms = state.forms.filter((form) => form.syntax.startsWith(`${keyword} `));
  dialog({
    title: `Edit transformation ${index + 1}`,
    body: [
      labelled("Directive", text),
      (forms.length ? forms : state.forms).map((form) => h("code.muted", {}, form.syntax)),
      labelled("Only when", condition, "optional; other rows keep their value"),
    ],
    action: "Apply",
    submit: () => editTable("change", { index, directive: text.value, when: condition.value }),
  });
}

function entry({ index, directive, when, findings, remedy }) {
  const [, keyword, rest] = directive.match(/^(\s*\S*)(.*)$/s);
  const labelled = (verb) => ({ "aria-label": `${verb} transformation ${index + 1}` });
  const mend = remedy && remedyButton(remedy);
  return h(
    `li.${findings.some(({ severity }) => severity === "error") ? "faulty" : ""}`,
    {},
    h("span.number", { "aria-hidden": "true" }, index + 1),
    h("code", {}, h("b", {}, keyword), rest, when && [h("b", {}, " when "), when]),
    h(
      "span.actions",
      {},
      button("Edit", () => openEntry(index, directive, when), labelled("Edit")),
      button("Delete", () => confirmDelete(index), labelled("Delete")),
    ),
    findings.map((each) => finding(each, each.code === "source-in-clear" && mend)),
  );
}

onChange(() => {
  if (!state.table) return;
  const { entries, selected } = state.table;
  showEach(
    $("#entries"),
    entries.map((each, index) => ({ ...each, index })),
    entry,
  );
  $("#no-entries").hidden = entries.length > 0 || !selected;
});

// A column's Transform menu, made from the directives that the server lists.

import { openForm } from "./directive-form.js";
import { h } from "./dom.js";
import { dialog, labelled, openMenu, select, textBox } from "./overlays.js";
import { addFilled } from "./parts.js";
import { editTable, report, state } from "./store.js";

const TYPES = ["string", "int", "long", "double", "decimal(18,2)", "boolean", "date", "timestamp"];

function items(form, column) {
  const { id, title, help, fields, presets } = form;
  const addWith = (values) => () =>
    addFilled(id, { ...values, COL: column.targetName }).catch(report);
  const open = () => openForm(form, column);
  const others = fields.filter((field) => field.role !== "COL");
  if (others.every((field) => field.optional)) {
    const plain = { label: title, help, choose: addWith({}) };
    return others.length ? [plain, { label: `${title}: Options…`, help, choose: open }] : [plain];
  }
  const ready = presets.map(({ name, values }) => ({
    label: `${title}: ${name}`,
    detail: Object.values(values).join(" "),
    help,
    choose: addWith(values),
  }));
  const label = form.calculates
    ? `Calculate ${title}…`
    : ready.length
      ? `${title}: Custom…`
      : `${title}…`;
  return [...ready, { label, help, choose: open }];
}

function openReadAs({ origin, declared }) {
  const types = [...new Set([...TYPES, declared.type ?? "string"])];
  const type = select([["", "as the source gives it"], ...types], declared.type);
  const format = textBox({ value: declared.format, placeholder: "%d.%m.%Y" });
  dialog({
    title: `Read ${origin} as`,
    body: [
      h("p.muted", {}, "Text files carry no types. A value that does not fit stops the run."),
      h(
        "div.fields",
        {},
        labelled("Type", type),
        labelled("Date format", format, "unless ISO 8601"),
      ),
    ],
    action: "Apply",
    submit: () => editTable("read-as", { column: origin, type: type.value, format: format.value }),
  });
}

export function openTransformMenu(anchor, column) {
  const offered = state.forms.filter((form) => column.forms.includes(form.id));
  const group = (calculates) =>
    offered.filter((form) => form.calculates === calculates).flatMap((form) => items(form, column));
  const settings = [];
  if (state.table.isText && !column.calculated && !column.depth) {
    settings.push({ label: "Read as type…", choose: () => openReadAs(column) });
  }
  if (column.allowances.length) {
    const choose = () => editTable("disallow", { words: column.allowances }).catch(report);
    settings.push({ label: "Stop allowing in clear", choose });
  }
  openMenu(anchor, [group(false), group(true), settings]);
}

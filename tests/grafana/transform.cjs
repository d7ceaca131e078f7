// Runs Grafana's own transformations. Each line on stdin is a request, and each on stdout its answer.
const readline = require('node:readline');
const { lastValueFrom, map } = require('rxjs');
const grafana = require('@grafana/data');

// Transformations look for the dashboard's scene on `window`.
globalThis.window = globalThis;

// Grafana has this one only in its frontend: a frame for each set of values, which become the labels of its fields.
function partition([frame], names) {
  const keys = frame?.fields.filter((field) => names.includes(field.name)) ?? [];
  if (!keys.length) {
    return frame ? [frame] : [];
  }
  const parts = new Map();
  for (let row = 0; row < frame.length; row++) {
    const labels = JSON.stringify(Object.fromEntries(keys.map((key) => [key.name, key.values[row]])));
    parts.set(labels, [...(parts.get(labels) ?? []), row]);
  }
  const rest = frame.fields.filter((field) => !keys.includes(field));
  return Array.from(parts, ([labels, rows]) => ({
    length: rows.length,
    fields: rest.map(({ name, type, values }) => {
      return { name, type, config: {}, labels: JSON.parse(labels), values: rows.map((row) => values[row]) };
    }),
  }));
}

const imitated = { id: 'partitionByValues', operator: ({ fields }) => map((frames) => partition(frames, fields)) };
const available = [...Object.values(grafana.standardTransformers), imitated];
const transformers = new Map(available.map((found) => [found.id, found]));
grafana.standardTransformersRegistry.setInit(() =>
  [...transformers.values()].map((found) => ({ id: found.id, name: found.id, transformation: async () => found }))
);

// The overrides that Grafana's matchers choose, in order. A new display name is seen by those after it.
function settingsOf(field, frame, frames, overrides) {
  Object.assign(field, { config: { ...field.config }, state: {} });
  for (const { matcher, properties } of overrides) {
    if (grafana.getFieldMatcher(matcher)(field, frame, frames)) {
      Object.assign(field.config, Object.fromEntries(properties.map(({ id, value }) => [id, value])));
      field.config.displayName &&= field.config.displayName.replace(
        /\$\{__field\.labels\.(\w+)\}/g,
        (_, label) => field.labels[label]
      );
      field.state = {};
    }
  }
  return { settings: field.config, displayName: grafana.getFieldDisplayName(field, frame, frames) };
}

async function answer({ frames, transformations, overrides }) {
  // Grafana would skip an unknown transformation without a word.
  const unknown = transformations.find(({ id }) => !transformers.has(id));
  if (unknown) {
    throw new Error(`@grafana/data cannot run the transformation ${unknown.id}`);
  }
  const result = await lastValueFrom(grafana.transformDataFrame(transformations, frames));
  return result.map((frame) =>
    frame.fields.map((field) => ({
      name: field.name,
      type: field.type,
      values: Array.from(field.values),
      ...settingsOf(field, frame, result, overrides),
    }))
  );
}

(async () => {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const reply = await answer(JSON.parse(line)).then(
      (frames) => ({ frames }),
      (error) => ({ error: error.stack })
    );
    console.log(JSON.stringify(reply));
  }
})();

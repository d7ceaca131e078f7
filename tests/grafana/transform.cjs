// Runs Grafana's own transformations. Each line on stdin is a request, and each on stdout its answer.
const readline = require('node:readline');
const { lastValueFrom } = require('rxjs');
const grafana = require('@grafana/data');

// Transformations look for the dashboard's scene on `window`.
globalThis.window = globalThis;

const transformers = new Map(Object.values(grafana.standardTransformers).map((found) => [found.id, found]));
grafana.standardTransformersRegistry.setInit(() =>
  [...transformers.values()].map((found) => ({ id: found.id, name: found.id, transformation: async () => found }))
);

async function answer({ frames, transformations }) {
  // Grafana would skip an unknown transformation without a word.
  const unknown = transformations.find(({ id }) => !transformers.has(id));
  if (unknown) {
    throw new Error(`@grafana/data cannot run the transformation ${unknown.id}`);
  }
  const result = await lastValueFrom(grafana.transformDataFrame(transformations, frames));
  return result.map((frame) =>
    frame.fields.map((field) => ({
      name: field.name,
      displayName: grafana.getFieldDisplayName(field, frame, result),
      type: field.type,
      values: Array.from(field.values),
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

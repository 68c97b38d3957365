// Runs the graphs that jobs.json lists in onnxruntime-node, and answers as run.py does.
const fs = require("node:fs");
const ort = require("onnxruntime-node");

async function answer(name, columns) {
  const session = await ort.InferenceSession.create(`${name}.onnx`);
  const feed = {};
  for (const input of session.inputMetadata) {
    const texts = columns[input.name];
    const values = input.type === "string" ? texts : Float64Array.from(texts, Number);
    feed[input.name] = new ort.Tensor(input.type, values, [texts.length, 1]);
  }
  const outputs = Object.entries(await session.run(feed));
  return Object.fromEntries(outputs.map(([key, tensor]) => [key, Array.from(tensor.data, String)]));
}

async function main() {
  const answers = {};
  for (const [name, columns] of Object.entries(JSON.parse(fs.readFileSync("jobs.json", "utf8")))) {
    answers[name] = await answer(name, columns);
  }
  console.log(JSON.stringify({ version: ort.env.versions.node, answers }));
}

main();

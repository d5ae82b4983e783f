// wgsl_reflect's half of simulator_speed.py. For each line of JSON it runs that job, and answers with a line.

import { join } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const { WgslExec, WgslParser } = await import(pathToFileURL(join(process.argv[2], "wgsl_reflect.module.js")));

function run({ contents, dispatches }) {
  const buffers = Object.fromEntries(
    Object.entries(contents).map(([name, text]) => [name, new Uint8Array(Buffer.from(text, "base64")).buffer]),
  );
  let seconds = 0;
  for (const { text, entry, groups, bindings } of dispatches) {
    const interpreter = new WgslExec(new WgslParser().parse(text));
    const bindGroups = {};
    for (const { group, binding, buffer } of bindings) {
      bindGroups[group] = { ...bindGroups[group], [binding]: buffers[buffer] };
    }
    const started = performance.now();
    interpreter.dispatchWorkgroups(entry, groups, bindGroups);
    seconds += (performance.now() - started) / 1000;
  }
  const encoded = Object.entries(buffers).map(([name, bytes]) => [name, Buffer.from(bytes).toString("base64")]);
  return { seconds, buffers: Object.fromEntries(encoded) };
}

// It logs what it does not implement, once for each invocation.
console.error = console.log = (message) => {
  throw new Error(message);
};

for await (const line of createInterface({ input: process.stdin })) {
  let answer;
  try {
    answer = run(JSON.parse(line));
  } catch (error) {
    answer = { error: String(error.message ?? error) };
  }
  process.stdout.write(`${JSON.stringify(answer)}\n`);
}

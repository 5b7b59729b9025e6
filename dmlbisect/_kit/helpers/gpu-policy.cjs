// Opens a model in the way that the kit has found right on this machine, or else on the CPU.
"use strict";
const { execFile } = require("node:child_process");
const path = require("node:path");

const LEVELS = { ORT_DISABLE_ALL: "disabled", ORT_ENABLE_BASIC: "basic", ORT_ENABLE_EXTENDED: "extended" };

function ask(kit, model) {
  const python = path.resolve(kit, "dmlbisect-kit", "python", "python.exe");
  const words = ["-m", "dmlbisect._kit.ask", path.resolve(model)];
  const how = { cwd: path.resolve(kit, ".."), windowsHide: true, timeout: 1800000 };
  return new Promise((resolve) => execFile(python, words, how, (error, said) => resolve(error ? "" : said)));
}

// Returns the file to load, and `options` with all that it needs. The first call runs the check.
async function wayFor(kit, model, options = {}) {
  const way = { file: model, options: { ...options, executionProviders: ["cpu"] } };
  const said = await ask(kit, model).catch(() => "");
  for (const [name, first, second] of said.split("\n").map((line) => line.split("\t"))) {
    if (name === "file") way.file = first;
    if (name === "entry") way.options.extra = { ...way.options.extra, [first]: second };
    if (name === "level") way.options.graphOptimizationLevel = LEVELS[first];
    if (name === "adapter") {
      way.options.executionProviders = [{ name: "dml", deviceId: Number(first) }];
      way.options.enableMemPattern = false;
    }
  }
  return way;
}

async function openSession(ort, kit, model, options = {}) {
  const way = await wayFor(kit, model, options);
  const onCpu = () => ort.InferenceSession.create(model, { ...options, executionProviders: ["cpu"] });
  return ort.InferenceSession.create(way.file, way.options).catch(onCpu);
}

module.exports = { openSession, wayFor };

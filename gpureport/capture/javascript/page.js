// Runs first in every page and worker of a captured browser, and sends the recorder's log out through DevTools.
// `pages/tap.py` has the other end. It supplies `given`, and `load`, which runs recorder.js.
const PIECE_BYTES = 3 << 18;
const LEAST_FRAME_MS = 5; // a shorter timeout only lets a long task yield
let [isOpen, frames, ticks, submits] = [false, 0, 0, 0];

function send(message) {
  if (!isOpen) globalThis.gpureportSend("open");
  isOpen = true;
  globalThis.gpureportSend(message);
}

function base64(bytes) {
  if (bytes.toBase64) return bytes.toBase64();
  let text = "";
  for (let at = 0; at < bytes.length; at += 8192) text += String.fromCharCode(...bytes.subarray(at, at + 8192));
  return btoa(text);
}

const host = {
  isBatched: true,
  write(bytes) {
    for (let at = 0; at < bytes.length; at += PIECE_BYTES) send(`data ${base64(bytes.subarray(at, at + PIECE_BYTES))}`);
  },
  writeSite: (record) => send(`site ${JSON.stringify(record)}`),
  noteSubmit: () => submits++,
  isOver() {
    send(`frames ${++frames}`);
    return frames === given.frames;
  },
};

/** In a page with no animation frames, a timer's callback that submits stands for one. */
function countTicks(name) {
  const ticking = (callback) =>
    function (...args) {
      if (!frames && ticks === given.frames) return;
      const before = submits;
      callback.apply(this, args);
      if (!frames && submits > before) send(`frames ${++ticks}`);
    };
  globalThis[name] = new Proxy(globalThis[name], {
    apply(start, self, [callback, ...rest]) {
      const isPaced = name === "setInterval" || rest[0] >= LEAST_FRAME_MS;
      return start.call(self, isPaced && typeof callback === "function" ? ticking(callback) : callback, ...rest);
    },
  });
}

let isStarted = false;

function start() {
  if (isStarted || !globalThis.GPUDevice) return;
  isStarted = true;
  load();
  Object.assign(globalThis.gpureport.settings, given.settings);
  globalThis.gpureport.install(globalThis, host);
  if (given.frames) for (const name of ["setInterval", "setTimeout"]) countTicks(name);
}

start();
// A worker has WebGPU's classes only once its script runs, so there the recorder waits for `navigator.gpu` to be read.
const getGpu = globalThis.WorkerNavigator && Object.getOwnPropertyDescriptor(WorkerNavigator.prototype, "gpu")?.get;
if (getGpu) {
  Object.defineProperty(WorkerNavigator.prototype, "gpu", {
    get() {
      start();
      return getGpu.call(this);
    },
  });
}

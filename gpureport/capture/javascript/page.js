// Runs first in every page and worker of a captured browser, and sends the recorder's log out through DevTools.
// `pages/tap.py` has the other end. It supplies `given`, and `load`, which runs recorder.js.
const PIECE_BYTES = 3 << 18;
let [isOpen, frames] = [false, 0];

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
  isOver() {
    send("frame");
    return ++frames === given.frames;
  },
};

let isStarted = false;

function start() {
  if (isStarted || !globalThis.GPUDevice) return;
  isStarted = true;
  load();
  Object.assign(globalThis.gpureport.settings, given.settings);
  globalThis.gpureport.install(globalThis, host);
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

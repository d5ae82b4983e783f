import("./steps.mjs").then(({ buffer, pipeline, run }) => {
  run(pipeline(self.name), buffer([0]));
  postMessage(0);
});

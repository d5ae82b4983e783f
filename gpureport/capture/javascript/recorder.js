// gpureport's recorder of WebGPU compute work. Load it before the program asks for a device, as a module or a script.
// `await gpureport.save()` saves what ran, and `gpureport capture -o DIR --from FILE` makes a config of that.
(() => {
  if (globalThis.gpureport) return;

  const MIB = 1 << 20;
  const [MAP_READ, COPY_SRC, COPY_DST, UNIFORM, STORAGE, INDIRECT] = [1, 4, 8, 64, 128, 256];
  const [TEXTURE_BINDING, STORAGE_BINDING, COMPUTE] = [4, 8, 4];
  // A snapshot opens with a word that shows that its commands ran, and then any indirect counts.
  const [MARK, COUNTS_AT, OPENING_BYTES] = [0x52555047, 4, 16];
  const MAX_UNREAD = 256;

  const limits = { sizes: 4, dispatchMib: 64, totalMib: 512 };
  const parts = [];
  // Where records go, where they go as well, and how to wait for a buffer without yielding.
  const host = { write: (part) => parts.push(part), copy: () => {}, waitUntil: () => {} };
  const facts = new WeakMap(); // what WebGPU will not tell about each of its objects
  const native = {};
  let lastId = 0;

  // ---- The recording

  let isStarted = false;
  function write(record, bytes) {
    const opening = isStarted ? "" : `${JSON.stringify({ record: "start", format: 1 })}\n`;
    isStarted = true;
    for (const part of [`${opening}${JSON.stringify({ ...record, bytes: bytes?.length })}\n`, bytes].filter(Boolean)) {
      host.write(part);
      host.copy(part);
    }
  }

  const troubles = new Set();
  /** The program must never see a fault of the recorder. A harmless one shows again at any dispatch that it spoils. */
  function guarded(action, isHarmless = false) {
    try {
      return action();
    } catch (error) {
      const key = `${isHarmless} ${error}`;
      if (!troubles.has(key)) write({ record: "trouble", message: `${error}`, is_harmless: isHarmless });
      troubles.add(key);
    }
  }

  function callers() {
    const depth = Error.stackTraceLimit;
    Reflect.set(Error, "stackTraceLimit", 60);
    const lines = `${new Error().stack}`.split("\n");
    Reflect.set(Error, "stackTraceLimit", depth);
    const frames = lines
      .map((line) => /^\s*(?:at (?:.*? \(|async )?|[^@]*@)(.+):(\d+):(\d+)\)?$/.exec(line))
      .filter(Boolean)
      .map(([, file, line, column]) => ({ file, line: +line, column: +column }));
    const own = frames.findIndex((frame) => frame.file !== frames[0].file);
    return frames.slice(Math.max(own, 0)).filter((frame) => !/^(node|ext|data|blob):|^eval /.test(frame.file));
  }

  // ---- Which dispatches get a snapshot. More are taken than the config will keep, so that it can choose.

  const kernels = new Map();
  let [spent, lent] = [0, 0]; // bytes of snapshots; those that are lent will most likely be thrown away

  /** Its size, which says why if it gets no snapshot, and false for a repeat that is dropped. */
  function sample(kernelKey, sizeKey, groups, bytes, encoder) {
    const work = [bytes, groups]; // apart, since a program may reuse one large buffer at every size
    if (!kernels.has(kernelKey)) kernels.set(kernelKey, { sizes: new Map(), least: work, most: work });
    const kernel = kernels.get(kernelKey);
    let size = kernel.sizes.get(sizeKey);
    if (size) {
      const turn = ++size.seen;
      const isTurn = bytes <= MIB && (turn <= 8 || (turn <= 256 && !(turn & (turn - 1))));
      const mayBeOnlyOne = !size.isSubmitted && !encoder.sizes.has(size);
      const hasRoom = spent + bytes <= (limits.totalMib * MIB) / 2;
      if (size.leftOut || !(isTurn || mayBeOnlyOne) || !hasRoom) return [size, false];
    } else {
      const isFar = work.some((amount, i) => amount <= kernel.least[i] * 0.75 || amount >= kernel.most[i] * 2);
      const isWanted = kernel.sizes.size < 4 * limits.sizes || isFar;
      size = { seen: 1, leftOut: !isWanted ? "sizes" : spent + bytes > limits.totalMib * MIB ? "total" : "" };
      kernel.sizes.set(sizeKey, size);
      if (size.leftOut) return [size, true];
      kernel.least = work.map((amount, i) => Math.min(kernel.least[i], amount));
      kernel.most = work.map((amount, i) => Math.max(kernel.most[i], amount));
    }
    spent += bytes;
    return [size, true];
  }

  // ---- Textures. A kernel of the recorder's own reads them, since a copy would need COPY_SRC, and cannot read every
  // depth format, several samples or compressed blocks.

  /** A binding's fields for one view. `view` is as `recording.View` describes it. */
  function describeView(source, texture, given = {}) {
    const { baseMipLevel: level = 0, baseArrayLayer: layer = 0, aspect, swizzle = "rgba" } = given;
    if (swizzle !== "rgba") return { kind: "swizzled" };
    const format = aspect === "stencil-only" ? "stencil8" : (given.format ?? texture.format).replace("-stencil8", "");
    const layers = texture.depthOrArrayLayers;
    const dimension = given.dimension ?? (texture.dimension === "2d" && layers > 1 ? "2d-array" : texture.dimension);
    const shrunk = (size, by) => size.map((each, i) => (i < 2 || dimension === "3d" ? Math.max(each >> by, 1) : each));
    const count = given.arrayLayerCount ?? (/array/.test(dimension) ? layers - layer : dimension === "cube" ? 6 : 1);
    const size = shrunk(
      [texture.width, texture.height, dimension === "3d" ? layers : count * texture.sampleCount],
      level,
    );
    const levels = given.mipLevelCount ?? texture.mipLevelCount - level;
    const isPacked = format === "rgba8unorm" || format === "bgra8unorm";
    const words = isPacked || /^(depth|stencil)/.test(format) ? 1 : (/^(rg?)\d+[usf]/.exec(format)?.[1].length ?? 4);
    let bytes = 0;
    for (let by = 0; by < Math.min(levels, 32); by++) bytes += shrunk(size, by).reduce((a, b) => a * b, 4 * words);
    const is_multisampled = texture.sampleCount > 1;
    const view = { format, dimension, size, level, levels, layer, words, is_packed: isPacked, is_multisampled };
    const reader = wayToRead(texture, given, view, count);
    if (!facts.has(texture)) facts.set(texture, { id: ++lastId });
    const place = { source, buffer: facts.get(texture).id, offset: 0, size: bytes, label: texture.label };
    return { kind: "texture", ...place, view, reader, is_unreadable: !reader };
  }

  /** Null if WebGPU allows none. A kernel that the device refused would take the program's commands with it. */
  function wayToRead(texture, given, { format, dimension, level, levels }, layers) {
    const [usage, isCube] = [given.usage || texture.usage, dimension.startsWith("cube")];
    const only = texture.textureBindingViewDimension; // in compatibility mode
    const isWhole = only === dimension && (only === "3d" || layers === texture.depthOrArrayLayers);
    const isSampled = usage & TEXTURE_BINDING && (!only || (isWhole && !isCube));
    const isStored = usage & STORAGE_BINDING && levels === 1 && !isCube && format !== "bgra8unorm";
    // A cube has no `textureLoad`, and SwiftShader's counts a view's first level twice if more follow.
    const skipped = levels > 1 ? level : 0;
    const range = { baseMipLevel: level - skipped, mipLevelCount: skipped + levels, arrayLayerCount: layers };
    const instead = (isCube || skipped) && { ...given, ...range, dimension: isCube ? "2d-array" : dimension };
    return isSampled || isStored ? { isSampled, skipped, texture, instead } : null;
  }

  /** The code of the kernel that reads a view, and the layout of its first binding. */
  function readerOf({ format, dimension, words, is_packed, is_multisampled: multisampled }, { isSampled, skipped }) {
    const viewDimension = dimension.startsWith("cube") ? "2d-array" : dimension;
    const name = viewDimension.replace("-", "_");
    const sampleType = /sint$/.test(format) ? "sint" : /uint$|stencil/.test(format) ? "uint" : "unfilterable-float";
    const scalar = { sint: "i32", uint: "u32" }[sampleType] ?? "f32";
    const address = { "1d": "id.x", "2d": "id.xy", "3d": "id" }[viewDimension] ?? "id.xy, id.z";
    const [type, last, binding] = isSampled
      ? [
          `${multisampled ? "multisampled_" : ""}${name}<${scalar}>`,
          multisampled ? ", i32(id.z)" : `, ${skipped} + level`,
          { texture: { viewDimension, sampleType, multisampled } },
        ]
      : [`storage_${name}<${format}, read>`, "", { storageTexture: { viewDimension, format, access: "read-only" } }];
    const code = `
      @group(0) @binding(0) var source: texture_${type};
      @group(0) @binding(1) var<storage, read_write> words: array<u32>;
      @group(0) @binding(2) var<uniform> extent: vec4u;
      @compute @workgroup_size(8, 8) fn main(@builtin(global_invocation_id) id: vec3u) {
        var size = extent.xyz;
        var start = 0u;
        for (var level = 0; level < i32(extent.w) && all(id < size); level++) {
          let texel = textureLoad(source, ${address}${last});
          var bits = ${is_packed ? "vec4(pack4x8unorm(texel))" : "bitcast<vec4u>(texel)"};
          let at = start + (id.z * size.y + id.y) * size.x + id.x;
          for (var i = 0u; i < ${words}; i++) { words[${words} * at + i] = bits[i]; }
          start += size.x * size.y * size.z;
          size = max(size >> vec3u(1, 1, ${+(name === "3d")}), vec3u(1));
        }
      }`;
    return [code, binding];
  }

  function bufferOf(device, usage, words) {
    const buffer = native.createBuffer.call(device, { size: 4 * words.length, usage, mappedAtCreation: true });
    new Uint32Array(buffer.getMappedRange()).set(words);
    buffer.unmap();
    return buffer;
  }

  /** Encodes a pass that reads a view, and returns the buffer that it fills. */
  function readTexels({ device, target }, { source, size, view, reader }) {
    const [code, first] = readerOf(view, reader);
    if (!facts.has(device)) facts.set(device, new Map());
    if (!facts.get(device).has(code)) {
      const kinds = [first, { buffer: { type: "storage" } }, { buffer: { type: "uniform" } }];
      const entries = kinds.map((kind, binding) => ({ binding, visibility: COMPUTE, ...kind }));
      const layout = device.createBindGroupLayout({ entries });
      const pipeline = device.createComputePipeline({
        layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
        compute: { module: device.createShaderModule({ code }), entryPoint: "main" },
      });
      facts.get(device).set(code, { pipeline, layout });
    }
    const { pipeline, layout } = facts.get(device).get(code);
    const words = native.createBuffer.call(device, { size, usage: STORAGE | COPY_SRC });
    const extent = bufferOf(device, UNIFORM, [...view.size, view.levels]);
    const read = reader.instead ? reader.texture.createView(reader.instead) : source;
    const resources = [read, { buffer: words }, { buffer: extent }];
    const group = device.createBindGroup({
      layout,
      entries: resources.map((resource, binding) => ({ binding, resource })),
    });
    const pass = native.beginComputePass.call(target);
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, group);
    pass.dispatchWorkgroups(Math.ceil(view.size[0] / 8), Math.ceil(view.size[1] / 8), view.size[2]);
    pass.end();
    return words;
  }

  // ---- Snapshots. A copy cannot be made inside a pass, so the pass is ended and another takes its place.

  function bindingsOf(pass) {
    return [...pass.groups].flatMap(([group, { value, offsets }]) => {
      const remaining = [...offsets];
      return (facts.get(value)?.entries ?? []).map(({ isDynamic, ...entry }) =>
        isDynamic ? { ...entry, group, offset: entry.offset + (remaining.shift() ?? 0) } : { ...entry, group },
      );
    });
  }

  function areOffsetsKnown({ value, offsets }) {
    return offsets.length === (facts.get(value)?.entries ?? []).filter((each) => each.isDynamic).length;
  }

  /** Gives each buffer and texture its place in the snapshot, smallest first while there is room. */
  function layOut(bindings, room, mostTexelBytes) {
    const windows = new Map();
    let end = OPENING_BYTES;
    for (const binding of bindings.filter((each) => each.source).sort((a, b) => a.size - b.size)) {
      if (binding.view && binding.size > mostTexelBytes) binding.is_unreadable = true;
      if (binding.is_unreadable) continue;
      const key = JSON.stringify([binding.buffer, binding.offset, binding.size, binding.view]);
      const padded = Math.ceil(binding.size / 4) * 4;
      if (!windows.has(key) && end + padded <= room) {
        windows.set(key, { ...binding, at: end, padded });
        end += padded;
      }
      binding.at = windows.get(key)?.at;
    }
    return [[...windows.values()], end];
  }

  function snapshot(pass, windows, bytes, indirect) {
    const { device, target } = pass.encoder;
    const staging = native.createBuffer.call(device, { size: bytes, usage: MAP_READ | COPY_DST });
    const copy = (source, from, to, size) => native.copyBufferToBuffer.call(target, source, from, staging, to, size);

    for (const _ of pass.debugGroups) native.pass.popDebugGroup.call(pass.target);
    native.pass.end.call(pass.target);
    const spare = [];
    try {
      if (indirect) copy(...indirect, COUNTS_AT, 12);
      for (const each of windows) {
        const source = each.view ? readTexels(pass.encoder, each) : each.source;
        if (each.view) spare.push(source);
        // Nothing can write the odd bytes at a buffer's end, so they are zero.
        copy(source, each.offset, each.at, Math.min(each.padded, Math.floor((source.size - each.offset) / 4) * 4));
      }
      copy(bufferOf(device, COPY_SRC, [MARK]), 0, 0, 4);
    } finally {
      resume(pass);
    }
    facts.set(staging, { spare });
    return staging;
  }

  function resume(pass) {
    pass.target = native.beginComputePass.call(pass.encoder.target, pass.sequel);
    for (const label of pass.debugGroups) native.pass.pushDebugGroup.call(pass.target, label);
    native.pass.setPipeline.call(pass.target, pass.pipeline);
    for (const [group, { value, offsets }] of pass.groups)
      native.pass.setBindGroup.call(pass.target, group, value, offsets);
    if (pass.immediates.length) native.pass.setImmediates.call(pass.target, 0, Uint8Array.from(pass.immediates));
  }

  let subgroupSizes; // set if the program asked for them, since it may then pick its kernels by them

  const NO_PIPELINE = { shader: { id: ++lastId, code: "" }, key: "" };

  function noteDispatch(pass, groups, indirect) {
    if (!pass) throw new Error("an encoder was made before the recorder was loaded");
    const { encoder } = pass;
    const pipeline = pass.pipeline ? facts.get(pass.pipeline) : NO_PIPELINE;
    if (pass.isEnded || groups?.some((count) => !(count > 0 && count < 2 ** 32))) return; // none, or a TypeError
    if (!pipeline?.shader) throw new Error("a pipeline was made before the recorder was loaded");
    encoder.dispatches++;
    const bindings = bindingsOf(pass);
    const room = Math.min(limits.dispatchMib * MIB + OPENING_BYTES, encoder.device.limits.maxBufferSize);
    let [windows, bytes] = layOut(bindings, room, encoder.device.limits.maxStorageBufferBindingSize);
    const overlaps = (a, b) => a.source === b.source && a.offset < b.offset + b.size && b.offset < a.offset + a.size;
    const sortOf = ({ view, sampler }) => (view ? [view.format, view.size, view.levels] : Object.values(sampler ?? {}));
    const shapes = bindings.map((a) => [
      a.group,
      a.binding,
      a.size,
      sortOf(a),
      bindings.findIndex((b) => overlaps(a, b)),
    ]);
    const count = (groups ?? []).reduce((a, b) => a * b, 1);
    const [size, isWanted] = sample(pipeline.key, `${groups}/${shapes.sort().join(";")}`, count, bytes, encoder);
    encoder.sizes.add(size);
    const hindrance = !pass.pipeline ? "pipeline" : [...pass.groups.values()].every(areOffsetsKnown) ? "" : "offsets";
    let leftOut = size.leftOut || hindrance;
    const hasSnapshot = !leftOut;
    let loan;
    if (!isWanted) {
      // Only the device knows indirect counts, so every repeat is looked at until one has any workgroups.
      if (leftOut || !indirect || size.hasRun) return;
      const total = limits.totalMib * MIB;
      loan = lent + bytes <= Math.min(total / 2, total - spent) ? bytes : 0;
      if (!loan) [windows, bytes, leftOut] = [[], OPENING_BYTES, "total"];
      lent += loan;
    }
    const deviceLimits = {};
    for (const name in encoder.device.limits) {
      if (typeof encoder.device.limits[name] === "number") deviceLimits[name] = encoder.device.limits[name];
    }
    const record = {
      record: "dispatch",
      shader: pipeline.shader.id,
      entry: pipeline.entry,
      constants: pipeline.constants,
      labels: [pass.pipeline?.label ?? "", pipeline.module?.label ?? "", pass.sequel.label],
      groups,
      immediates: Array.from(pass.immediates, (byte) => byte ?? 0),
      bindings: bindings.map(({ source, reader, ...binding }) => ({
        ...binding,
        label: binding.label || source?.label,
      })),
      calls: callers(),
      limits: deviceLimits,
      subgroup_sizes: subgroupSizes,
      left_out: leftOut,
      is_watched: true,
    };
    size.first ??= { record, shader: pipeline.shader }; // it stands for the repeats that have no note
    const staging = hasSnapshot ? snapshot(pass, windows, bytes, indirect) : null;
    encoder.notes.push({ size, record, staging, shader: pipeline.shader, loan });
  }

  /** Commands with no snapshot get its first word alone, since nothing else shows whether the device ran them. */
  function addWitness(encoder) {
    if (!encoder.sizes.size || encoder.witness || encoder.notes.some((note) => note.staging)) return;
    const { device, target } = encoder;
    if (!marks.has(device)) marks.set(device, bufferOf(device, COPY_SRC, [MARK]));
    encoder.witness = native.createBuffer.call(device, { size: 4, usage: MAP_READ | COPY_DST });
    native.copyBufferToBuffer.call(target, marks.get(device), 0, encoder.witness, 0, 4);
  }

  // ---- Refusals. An error is caught if it falls in an error scope that the program pops.

  const marks = new WeakMap(); // by device, a buffer that holds the mark
  const scopes = new WeakMap(); // by device, those that are open

  function catchingScope(device) {
    return scopes.get(device)?.findLast((scope) => scope.filter === "validation");
  }

  function writeDispatch({ record, shader }, changes = {}) {
    if (!shader.isWritten) write({ record: "shader", id: shader.id }, new TextEncoder().encode(shader.code));
    shader.isWritten = true;
    write({ ...record, ...changes, id: ++lastId });
    return lastId;
  }

  /** `submission` is one encoder's part in one submit. */
  function refuse(submission) {
    if (submission.isRefused) return;
    submission.isRefused = true;
    const { notes, sizes, scope } = submission;
    const untold = [...sizes].filter((size) => !size.isRefused);
    const ids = [...notes.map((note) => note.id), ...untold.map((size) => writeDispatch(size.first))];
    for (const size of untold) size.isRefused = !scope;
    for (const note of notes) note.size.isSubmitted = false;
    const tell = () => {
      for (const id of ids) write({ record: "refused", id, is_caught: !!scope?.isPopped });
    };
    tell();
    if (scope && !scope.isPopped) scope.onPop.push(tell);
  }

  // ---- Reading snapshots back

  const readings = new Map(); // by staging buffer; that of a witness has no note
  let snapshotsUnread = 0;

  function keep(note, contents) {
    const hasRun = !!note.record.groups || new Uint32Array(contents.buffer, COUNTS_AT, 3).every(Boolean);
    const isKept = note.loan === undefined || (hasRun && !note.size.hasRun);
    if (isKept) write({ record: "contents", id: note.id }, contents);
    else write({ record: "folded", id: note.id });
    if (isKept) spent += note.loan ?? 0;
    note.size.hasRun ||= hasRun && !note.record.left_out;
  }

  /** A size may have had its snapshot only in commands that were refused, or never submitted. */
  function noteRun({ sizes, notes }) {
    for (const { size } of notes) size.isKnownToRun = true;
    for (const size of sizes) {
      if (!size.isKnownToRun) writeDispatch(size.first, { left_out: size.first.record.left_out || "total" });
      size.isKnownToRun = true;
    }
  }

  function read(staging) {
    if (!readings.has(staging)) return;
    const { note, submission } = readings.get(staging);
    readings.delete(staging);
    snapshotsUnread -= +!!note;
    lent -= note?.loan ?? 0;
    if (staging.mapState === "mapped") {
      const contents = new Uint8Array(staging.getMappedRange().slice(0));
      if (new Uint32Array(contents.buffer)[0] !== MARK) refuse(submission);
      else {
        if (note) keep(note, contents);
        if (!submission.hasRun) noteRun(submission);
        submission.hasRun = true;
      }
    }
    for (const buffer of [staging, ...(facts.get(staging)?.spare ?? [])]) buffer.destroy();
  }

  /** Waiting for every witness would take the program's work off the queue one submit at a time. */
  function readWhatIsReady(isAll) {
    if (!(isAll ? readings.size : snapshotsUnread)) return;
    host.waitUntil(() => {
      for (const staging of readings.keys()) if (staging.mapState !== "pending") read(staging);
      return !(isAll ? readings.size : snapshotsUnread);
    });
  }

  function noteSubmit(commandBuffers) {
    const encoders = [...commandBuffers].map((each) => facts.get(each)).filter((each) => each?.sizes.size);
    for (const encoder of encoders) {
      const { device, sizes, witness, notes } = encoder;
      const submission = { device, sizes, notes: notes.splice(0), scope: catchingScope(device) ?? encoder.scope };
      write({ record: "submit", dispatches: encoder.dispatches });
      if (encoder.isSubmitted) {
        refuse(submission); // commands run only once
        continue;
      }
      encoder.isSubmitted = true;
      for (const note of submission.notes) {
        note.id = writeDispatch(note);
        note.size.isSubmitted = true;
        if (note.staging) startReading(note.staging, submission, note);
      }
      if (witness) startReading(witness, submission);
    }
    readWhatIsReady(readings.size > MAX_UNREAD);
  }

  function startReading(staging, submission, note) {
    const finish = () => guarded(() => read(staging));
    readings.set(staging, { note, submission, done: staging.mapAsync(MAP_READ).then(finish, finish) });
    snapshotsUnread += +!!note;
  }

  // ---- WebGPU's methods

  function replace(prototype, name, call) {
    const original = prototype[name];
    if (typeof original !== "function") return;
    native[name] = original;
    prototype[name] = new Proxy(original, { apply: (_, self, args) => call(self, rereadable(name, args), original) });
  }

  // The arguments that may be iterators, by method: a place among the arguments, or a key of the first.
  const SEQUENCES = {
    submit: 0,
    setBindGroup: 2,
    createBindGroup: "entries",
    createBindGroupLayout: "entries",
    createPipelineLayout: "bindGroupLayouts",
  };

  /** Both WebGPU and the recorder read a sequence, and an iterator can be read only once. */
  function rereadable(name, args) {
    const where = SEQUENCES[name];
    const isKey = typeof where === "string";
    const value = isKey ? args[0]?.[where] : args[where];
    if (typeof value !== "object" || !value?.[Symbol.iterator] || Array.isArray(value) || ArrayBuffer.isView(value))
      return args;
    const list = [...value];
    if (!isKey) return args.map((each, i) => (i === where ? list : each));
    return [new Proxy({}, { get: (_, key) => (key === where ? list : args[0][key]) }), ...args.slice(1)];
  }

  function after(prototype, name, note) {
    replace(prototype, name, (self, args, original) => {
      const result = original.apply(self, args);
      guarded(() => note(result, self, ...args), name.startsWith("create"));
      return result;
    });
  }

  const shaders = new Map(); // by their text

  /** Of a render pipeline only the layout matters. */
  function describePipeline({ layout, compute }) {
    const { module, entryPoint, constants } = compute ?? {};
    const shader = facts.get(module);
    const numbers = Object.fromEntries(Object.entries(constants ?? {}).map(([name, value]) => [name, Number(value)]));
    const key = JSON.stringify([shader?.id, entryPoint, numbers]);
    return { module, shader, entry: entryPoint, constants: numbers, key, groups: facts.get(layout) };
  }

  function describeSampler(descriptor = {}) {
    const names = ["addressModeU", "addressModeV", "addressModeW", "magFilter", "minFilter", "mipmapFilter"];
    const given = [...names, "lodMinClamp", "lodMaxClamp", "compare", "maxAnisotropy"].map((name) => [
      name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`),
      descriptor[name],
    ]);
    return { kind: "sampler", sampler: Object.fromEntries(given) };
  }

  function describeEntry({ binding, resource }, dynamic, { GPUBuffer, GPUTexture }) {
    if (resource instanceof GPUTexture) return { binding, ...describeView(resource, resource) };
    const { buffer: source, offset = 0, size } = resource instanceof GPUBuffer ? { buffer: resource } : resource;
    if (!source) return { binding, kind: "unreadable", ...facts.get(resource) };
    if (!facts.has(source)) return { binding, kind: "unreadable" };
    const window = { offset: Number(offset), size: Number(size ?? source.size - offset) };
    return {
      binding,
      kind: "buffer",
      source,
      buffer: facts.get(source).id,
      ...window,
      isDynamic: dynamic.has(binding),
    };
  }

  function installOnDevice(classes) {
    const device = classes.GPUDevice.prototype;
    replace(device, "createBuffer", (self, [descriptor, ...rest], original) => {
      const usage = descriptor?.usage;
      const isHidden = usage & (UNIFORM | STORAGE | INDIRECT) && !(usage & (COPY_SRC | MAP_READ));
      const widened = isHidden ? Object.create(descriptor, { usage: { value: usage | COPY_SRC } }) : descriptor;
      const buffer = original.call(self, widened, ...rest);
      if (isHidden) Object.defineProperty(buffer, "usage", { value: usage });
      if (isHidden || usage & COPY_SRC) facts.set(buffer, { id: ++lastId, device: self, isHidden });
      return buffer;
    });
    after(classes.GPUTexture.prototype, "createView", (view, texture, descriptor) => {
      facts.set(view, describeView(view, texture, descriptor ?? {}));
    });
    after(device, "createSampler", (sampler, _, descriptor) => facts.set(sampler, describeSampler(descriptor ?? {})));
    after(device, "createShaderModule", (module, _, { code }) => {
      if (!shaders.has(code)) shaders.set(code, { id: ++lastId, code });
      facts.set(module, shaders.get(code));
    });
    for (const kind of ["Compute", "Render"]) {
      after(device, `create${kind}Pipeline`, (made, _, descriptor) => facts.set(made, describePipeline(descriptor)));
      replace(device, `create${kind}PipelineAsync`, (self, args, original) => {
        const promise = original.apply(self, args);
        const described = guarded(() => describePipeline(args[0]), true);
        return promise.then((made) => {
          facts.set(made, described);
          return made;
        });
      });
      // An automatic layout has no dynamic offsets.
      after(classes[`GPU${kind}Pipeline`].prototype, "getBindGroupLayout", (layout, pipeline, index) => {
        facts.set(layout, facts.get(pipeline)?.groups?.[index]);
      });
    }
    after(device, "createPipelineLayout", (layout, _, { bindGroupLayouts }) => {
      facts.set(layout, Array.from(bindGroupLayouts, (each) => facts.get(each)));
    });
    after(device, "createBindGroupLayout", (layout, _, { entries }) => {
      facts.set(
        layout,
        new Set([...entries].filter((each) => each.buffer?.hasDynamicOffset).map((each) => each.binding)),
      );
    });
    after(device, "createBindGroup", (group, _, { layout, entries }) => {
      const described = [...entries].map((entry) => describeEntry(entry, facts.get(layout) ?? new Set(), classes));
      facts.set(group, { entries: described.sort((a, b) => a.binding - b.binding) });
    });
    after(device, "createCommandEncoder", (target, self) => {
      facts.set(target, { device: self, target, notes: [], sizes: new Set(), dispatches: 0 });
    });
    after(device, "pushErrorScope", (_, self, filter) => {
      scopes.set(self, [...(scopes.get(self) ?? []), { filter, onPop: [] }]);
    });
    after(device, "popErrorScope", (_, self) => {
      const scope = scopes.get(self)?.pop() ?? { onPop: [] };
      scope.isPopped = true;
      for (const tell of scope.onPop) tell();
    });
    replace(device, "destroy", (self, args, original) => {
      guarded(() => readWhatIsReady(true));
      const unread = [...readings.values()].filter((each) => each.submission.device === self);
      if (!unread.length) return original.apply(self, args);
      Promise.all(unread.map((each) => each.done)).then(() => original.apply(self, args));
    });
  }

  function installOnEncoder(encoder) {
    // A copy from a buffer that the program gave no COPY_SRC must still fail, so it gets one that has none.
    const asMade = (buffer) => {
      const { isHidden, device } = facts.get(buffer) ?? {};
      if (!isHidden) return buffer;
      return native.createBuffer.call(device, { label: buffer.label, size: buffer.size, usage: buffer.usage });
    };
    replace(encoder, "copyBufferToBuffer", (self, [source, ...rest], copy) => copy.call(self, asMade(source), ...rest));
    replace(encoder, "copyBufferToTexture", (self, [source, ...rest], copy) =>
      copy.call(
        self,
        facts.get(source?.buffer)?.isHidden ? { ...source, buffer: asMade(source.buffer) } : source,
        ...rest,
      ),
    );
    after(encoder, "beginComputePass", (target, self, descriptor) => {
      if (!facts.has(self)) return;
      // Each later part writes the closing timestamp again, so the pair still spans the whole pass.
      const { querySet, endOfPassWriteIndex } = descriptor?.timestampWrites ?? {};
      const closing = endOfPassWriteIndex === undefined ? {} : { timestampWrites: { querySet, endOfPassWriteIndex } };
      const sequel = { label: target.label, ...closing };
      facts.set(target, {
        encoder: facts.get(self),
        target,
        sequel,
        groups: new Map(),
        immediates: [],
        debugGroups: [],
      });
    });
    replace(encoder, "finish", (self, args, original) => {
      const own = facts.get(self);
      if (own) guarded(() => addWitness(own));
      const commands = original.apply(self, args);
      if (own) facts.set(commands, Object.assign(own, { scope: catchingScope(own.device) }));
      return commands;
    });
  }

  const beforePassCall = {
    dispatchWorkgroups: (pass, x, y = 1, z = 1) =>
      noteDispatch(
        pass,
        [x, y, z].map((n) => Math.trunc(Number(n))),
      ),
    dispatchWorkgroupsIndirect: (pass, buffer, offset) => noteDispatch(pass, undefined, [buffer, offset]),
  };
  const afterPassCall = {
    setPipeline: (pass, pipeline) => Object.assign(pass, { pipeline }),
    setBindGroup(pass, group, value, offsets = [], start = 0, length = Number.POSITIVE_INFINITY) {
      if (value) pass.groups.set(group, { value, offsets: [...offsets].slice(start, start + length) });
      else pass.groups.delete(group);
    },
    setImmediates(pass, at, data, start = 0, length = Number.POSITIVE_INFINITY) {
      const unit = data.BYTES_PER_ELEMENT ?? 1;
      const bytes = new Uint8Array(data.buffer ?? data, data.byteOffset, data.byteLength);
      for (const [i, byte] of bytes.subarray(start * unit, (start + length) * unit).entries())
        pass.immediates[at + i] = byte;
    },
    pushDebugGroup: (pass, label) => pass.debugGroups.push(label),
    popDebugGroup: (pass) => pass.debugGroups.pop(),
    end: (pass) => Object.assign(pass, { isEnded: true }),
  };

  function installOnPass(prototype) {
    native.pass = {};
    for (const [name, { value }] of Object.entries(Object.getOwnPropertyDescriptors(prototype))) {
      if (name === "constructor" || typeof value !== "function") continue;
      native.pass[name] = value;
      replace(prototype, name, (self, args, original) => {
        const pass = facts.get(self);
        guarded(() => beforePassCall[name]?.(pass, ...args));
        if (!pass) return original.apply(self, args);
        const result = original.apply(pass.target, args);
        guarded(() => afterPassCall[name]?.(pass, ...args));
        return result;
      });
    }
  }

  function installOnInfo(prototype) {
    const getters = ["subgroupMinSize", "subgroupMaxSize"].map(
      (name) => Object.getOwnPropertyDescriptor(prototype, name)?.get,
    );
    for (const [i, name] of ["subgroupMinSize", "subgroupMaxSize"].entries()) {
      if (!getters.every(Boolean)) return;
      Object.defineProperty(prototype, name, {
        get() {
          subgroupSizes = getters.map((getter) => getter.call(this));
          return subgroupSizes[i];
        },
      });
    }
  }

  /** `classes` holds GPUDevice and the rest. A page's or Deno's own are found without this call. */
  function install(classes, ownHost = {}) {
    Object.assign(host, ownHost);
    if (native.submit) return;
    installOnDevice(classes);
    installOnEncoder(classes.GPUCommandEncoder.prototype);
    installOnPass(classes.GPUComputePassEncoder.prototype);
    installOnInfo(classes.GPUAdapterInfo?.prototype ?? {});
    after(classes.GPUQueue.prototype, "submit", (_, __, commandBuffers) => noteSubmit(commandBuffers));
  }

  /** All that has been submitted so far, as a Blob. */
  async function recording() {
    await Promise.all([...readings.values()].map((each) => each.done));
    write({ record: "submit", dispatches: 0 });
    return new Blob(parts);
  }

  /** Deno writes the file, and a page downloads it. */
  async function save(name = "gpureport.recording") {
    const blob = await recording();
    if (globalThis.Deno) return globalThis.Deno.writeFile(name, blob.stream());
    Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name }).click();
  }

  const api = { limits, install, recording, save, flush: () => guarded(() => readWhatIsReady(true)) };
  Object.defineProperty(globalThis, "gpureport", { value: api, configurable: true, writable: true });
  if (globalThis.GPUDevice) install(globalThis);
})();

<?xml version="1.0" encoding="utf-8"?>
<testsuites name="gpureport" tests="1" failures="1" errors="0" time="0.111">
  <testsuite errors="0" failures="1" name="lavapipe" skipped="0" tests="1" time="0.111" file="f32.wgsl">
    <properties>
      <property name="seed" value="0" />
      <property name="adapter" value="llvmpipe (LLVM 15.0.6, 256 bits)" />
      <property name="device_type" value="Cpu" />
      <property name="backend" value="Vulkan" />
      <property name="driver" value="llvmpipe Mesa 22.3.6 (LLVM 15.0.6)" />
    </properties>
    <testcase name="lavapipe/b" time="0.111" classname="lavapipe.b">
      <failure type="mismatch" message="3 of 3 elements of 'y' wrong (every element, all 0.5 times the wanted value); worst at [1]: got 0.766651034, wanted 1.53330207, allowed 4.9e-07; with uniform values">3 of 3 elements of 'y' wrong (every element, all 0.5 times the wanted value); worst at [1]: got 0.766651034, wanted 1.53330207, allowed 4.9e-07; with uniform values
Look at: f32.wgsl:4:83
  2 | @group(0) @binding(1) var&lt;storage, read_write&gt; y: array&lt;f32&gt;;
  3 | @compute @workgroup_size(64)
&gt; 4 | fn main(@builtin(global_invocation_id) id: vec3u) { if (id.x &lt; arrayLength(&amp;y)) { y[id.x] = x[id.x]; } }
    |                                                                                   ^ output stored here
That element was last stored by invocation 1 of workgroup 0. The store is not known to be the cause.
Saved: failures/lavapipe-b-a88b16ec.npz
Rerun: gpureport -k lavapipe/b
More: report.html#finding-1
    at kernel (f32.wgsl:4:83)</failure>
    </testcase>
  </testsuite>
</testsuites>

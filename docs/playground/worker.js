// Python's thread. It has no origin and no network, so the page hands it every file.
self.onmessage = async ({data: files, ports: [port]}) => {
  const emit = (kind, text, detail) => port.postMessage({kind, text, detail});
  try {
    const text = (name) => new TextDecoder().decode(files[name]);
    const load = (name) => import(`data:text/javascript;charset=utf-8,${encodeURIComponent(text(name))}`);
    const network = fetch;
    globalThis.fetch = async (url, ...more) => {
      const file = String(url).startsWith("runtime:") && files[String(url).split("/").pop()];
      return file ? new Response(file, {headers: {"Content-Type": "application/wasm"}}) : network(url, ...more);
    };
    const [{loadPyodide}, machine, Viz] = await Promise.all(["pyodide.mjs", "pyodide.asm.mjs", "viz.js"].map(load));
    const options = {indexURL: "runtime:/", createPyodideModule: machine.default, stdin: () => null};
    const [python, graphviz] = await Promise.all([loadPyodide(options), Viz.instance()]);
    python.registerJsModule("vizjs", {render: (source) => graphviz.renderString(source, {format: "svg"})});
    const extractDir = python.runPython("import site; site.getsitepackages()[0]");
    for (const name of Object.keys(files).filter((name) => name.endsWith(".whl"))) {
      python.unpackArchive(files[name], "wheel", {extractDir});
    }
    python.FS.writeFile(`${extractDir}/runner.py`, text("runner.py"));
    const {run, afresh} = python.pyimport("runner");
    afresh();
    port.onmessage = ({data: code}) => {
      try {
        run(code, emit);
        emit("done");
        afresh();
      } catch (error) {
        emit("crashed", String(error));
      }
    };
  } catch (error) {
    emit("crashed", String(error));
  }
};

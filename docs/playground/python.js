// Python, at arm's length: in a worker, in a sandboxed frame that has no origin and may reach nothing.
const POLICY = "default-src 'none'; script-src data: 'unsafe-inline' 'unsafe-eval'; worker-src data:";
const FRAME = `<meta http-equiv="Content-Security-Policy" content="${POLICY}"><script>
  onmessage = ({data: {source, files}, ports}) => {
    onmessage = null;
    window.worker = new Worker("data:text/javascript," + encodeURIComponent(source), {type: "module"});
    worker.postMessage(files, [...ports]);
  };
</script>`;

export async function download(sizes, onProgress) {
  const total = Object.values(sizes).reduce((a, b) => a + b);
  let received = 0;
  const one = async (name) => {
    const response = await fetch(`runtime/${name}`);
    if (!response.ok) throw new Error(`${name}: ${response.status} ${response.statusText}`);
    const counting = new TransformStream({
      transform(chunk, stream) {
        received += chunk.length;
        onProgress(received / total);
        stream.enqueue(chunk);
      },
    });
    // Not a Blob, which WebKit will not let a worker of another origin read.
    return [name, await new Response(response.body.pipeThrough(counting)).arrayBuffer()];
  };
  return Object.fromEntries(await Promise.all(Object.keys(sizes).map(one)));
}

// Programs may be sent at once: they wait in the channel until Python has started.
export function start(downloading, onMessage) {
  const {port1, port2} = new MessageChannel();
  const frame = Object.assign(document.createElement("iframe"), {
    sandbox: "allow-scripts",
    srcdoc: FRAME,
    hidden: true,
  });
  frame.onload = async () => {
    try {
      const files = await downloading;
      const source = new TextDecoder().decode(files["worker.js"]);
      frame.contentWindow?.postMessage({source, files}, "*", [port2]);
    } catch (error) {
      port1.onmessage?.({data: {kind: "crashed", text: `The download failed; reload to try again. ${error.message}`}});
    }
  };
  port1.onmessage = ({data}) => onMessage(data ?? {});
  document.body.append(frame);
  return {
    run: (code) => port1.postMessage(code),
    end() {
      port1.onmessage = null;
      port1.close();
      frame.remove();
    },
  };
}

// The way to the server, and the key that it takes. access.py says why the key is only ever in memory.

const PATIENCE = 10_000;
let key = "";
// A private window may have no service workers. There a reload needs a new link.
const keeper = navigator.serviceWorker?.register("keeper.js").catch(() => null);

export class Refusal extends Error {
  constructor(status, text) {
    super(text);
    this.status = status;
  }
}

async function send(path, secret, options) {
  const response = await fetch(path, { ...options, headers: { ...options.headers, Authorization: `Bearer ${secret}` } });
  const text = await response.text();
  if (!response.ok) throw new Refusal(response.status, text);
  return { text, isNew: response.status !== 204, stamp: response.headers.get("X-Stamp") };
}

async function remind() {
  (await keeper)?.active?.postMessage(key);
}

export async function recallKey() {
  const worker = (await keeper)?.active;
  if (key || !worker) return;
  const { port1, port2 } = new MessageChannel();
  worker.postMessage("", [port2]);
  key = await new Promise((resolve) => {
    port1.onmessage = (event) => resolve(event.data);
    setTimeout(resolve, PATIENCE, "");
  });
}

export async function enter(token) {
  key = (await send("enter", encodeURIComponent(token), { method: "POST" })).text;
  if (await keeper) navigator.serviceWorker.ready.then(remind);
}

export async function poll(path, headers) {
  const answer = await send(`api/${path}`, key, { headers, signal: AbortSignal.timeout(PATIENCE) });
  remind();
  return answer;
}

export const load = async (path) => (await send(`api/${path}`, key, {})).text;
export const command = async (form) => (await send("api/command", key, { method: "POST", body: JSON.stringify(form) })).text;

// A service worker that only remembers the key, so that a reload or a new tab finds it. Every kind of storage
// that a browser offers ends up in a file. It forgets soon after the last tab has stopped reminding it.

let key = "";

addEventListener("install", () => skipWaiting());
addEventListener("message", (event) => {
  key = event.data || key;
  event.ports[0]?.postMessage(key);
});

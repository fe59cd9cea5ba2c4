// An opencode plugin. Over ACP, opencode shows the tokens of a prompt's last request only, no HTTP
// status for a failure, and no compaction. This adds them to the same stream.

// opencode passes each answer to a permission request to its own HTTP server, and never tries again. If the
// server closes an idle connection just then, the call waits for ever. So each answer gets a new connection.
const ownFetch = globalThis.fetch
const isAnswer = (request) => /\/permission\/[^/]+\/reply(\?|$)/.test(request?.url ?? "")
globalThis.fetch = Object.assign(
  (request, options) => ownFetch(request, isAnswer(request) ? { ...options, keepalive: false } : options),
  ownFetch,
)

export const TreadleEvents = async () => {
  let texts // of the request that is under way, if one is
  const notify = (method, params) =>
    process.stdout.write(JSON.stringify({ jsonrpc: "2.0", method, params }) + "\n")
  const finish = ({ tokens, cost, reason }) => {
    if (texts) notify("_treadle/step", { text: [...texts.values()].join(""), tokens, cost, reason })
    texts = undefined
  }

  return {
    event: async ({ event: { type, properties } }) => {
      const part = type === "message.part.updated" ? properties.part : {}
      if (part.type === "step-start") texts = new Map()
      if (part.type === "text") texts?.set(part.id, part.text)
      if (part.type === "step-finish") finish(part)
      if (type === "session.idle") finish({}) // cancelled, before its tokens were counted
      if (type === "session.compacted") notify("_treadle/compacted", {})
      if (type === "session.error") {
        const { name, data } = properties.error ?? {}
        const retryAfter = data?.responseHeaders?.["retry-after"]
        notify("_treadle/error", { name, status: data?.statusCode, retryAfter: Number(retryAfter) })
      }
    },
  }
}

// An opencode plugin. Over ACP, opencode shows the tokens of a prompt's last request only, and no HTTP
// status for a failure. This adds both to the same stream.
export const TreadleEvents = async () => {
  const texts = new Map()
  const notify = (method, params) =>
    process.stdout.write(JSON.stringify({ jsonrpc: "2.0", method, params }) + "\n")

  return {
    event: async ({ event: { type, properties } }) => {
      const part = type === "message.part.updated" ? properties.part : {}
      if (part.type === "step-start") texts.clear()
      if (part.type === "text") texts.set(part.id, part.text)
      if (part.type === "step-finish") {
        notify("_treadle/step", { text: [...texts.values()].join(""), tokens: part.tokens, cost: part.cost })
      }
      if (type === "session.error") {
        const { name, data } = properties.error ?? {}
        const retryAfter = data?.responseHeaders?.["retry-after"]
        notify("_treadle/error", { name, status: data?.statusCode, retryAfter: Number(retryAfter) })
      }
    },
  }
}

/** The codes that the product has raised in this test file. */
export const raised = new Set<string>();

/** The code in a gateway's answer. */
export function codeOf({ body }) {
  const code = body.details?.causes?.[0]?.reason;
  if (code) raised.add(code);
  return code;
}

// What any caller may ask a gateway about its own grant. It is served on the gateway's port, under the grant's secret,
// so it works from a sandbox, and is the same for `run` and the agent.
import * as v from 'valibot';
import type { Session } from '../../client/session.js';
import { askApi } from '../../kube/api.js';
import { type Ask, createAsk, nothing, problemSchema } from './protocol.js';

const loginSchema = v.object({
  /** The API server. */
  server: v.string(),
  method: v.string(),
  /** Where the credential comes from. A limited caller is not told. */
  source: v.optional(v.string()),
  expiresAt: v.optional(v.string()),
  /** Set if nothing renews the credential, and its end is near or past. */
  expiry: v.optional(problemSchema),
  /** The flags of each policy on the way. */
  limits: v.array(v.string()),
});

export type GatewayLogin = v.InferOutput<typeof loginSchema>;

export const CALLER_OPERATIONS = {
  /** It starts no login. */
  describe: { input: nothing, output: loginSchema },
  /** The gateway logs in again, with no terminal. */
  login: { input: nothing, output: nothing },
  /** `hadLogin` is absent if kubecred stores no login for the method. */
  logout: { input: nothing, output: v.object({ hadLogin: v.optional(v.boolean()) }) },
} as const;

// Longer than a login may take.
const TIMEOUT_MS = 3_600_000;

/** `session` leads to a gateway. */
export function askGateway(session: Session, signal: AbortSignal): Ask<typeof CALLER_OPERATIONS> {
  return createAsk(CALLER_OPERATIONS, (path, body) => askApi(session, { path, body, signal, timeout: TIMEOUT_MS }));
}

// `kubecred approve` serves the control API, and each gateway brings its held requests there. Its address and secret are
// in the state folder, which a limited command cannot see, so a program cannot approve itself.
import { join } from 'node:path';
import * as v from 'valibot';
import type { KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { locateStateFolder } from '../../credentials/state-folder.js';
import { loadPresence, post } from '../control/client.js';
import { type Ask, createAsk, nothing } from '../control/protocol.js';

export const ANSWER_WITHIN_MS = 120_000;

const previewSchema = v.object({
  /** What the lines are, or why there are none. */
  heading: v.string(),
  lines: v.array(v.string()),
  isDiff: v.optional(v.boolean()),
});

/** All of its text can come from the program that is held, and is not safe to print as it is. */
const heldSchema = v.object({
  context: v.string(),
  server: v.string(),
  caller: v.string(),
  /** What the program says that it is. */
  client: v.string(),
  /** Such as: delete pods "web" in the namespace "shop". */
  action: v.string(),
  /** The same without the name: what an answer for its kind allows. */
  kind: v.string(),
  /** The method and the URL. */
  request: v.string(),
  preview: previewSchema,
  /** Set if the object changed after an earlier yes. */
  isRepeat: v.boolean(),
});

const answerSchema = v.object({
  /** `kind` and `all` also cover what this caller asks in this context later. */
  scope: v.picklist(['no', 'yes', 'kind', 'all']),
  /** Milliseconds that those two last. */
  duration: v.optional(v.number(), 0),
});

export type Preview = v.InferOutput<typeof previewSchema>;
export type HeldRequest = v.InferOutput<typeof heldSchema>;
export type Answer = v.InferOutput<typeof answerSchema>;

export const APPROVER_OPERATIONS = {
  ping: { input: nothing, output: nothing },
  hold: { input: heldSchema, output: answerSchema },
} as const;

export function locateApprover(host: Host): string {
  return join(locateStateFolder(host), 'approve.json');
}

/** Each call rejects with `absent()` if `kubecred approve` is not running. */
export function askApprover(
  host: Host,
  absent: () => KubecredError,
  signal: AbortSignal,
): Ask<typeof APPROVER_OPERATIONS> {
  return createAsk(APPROVER_OPERATIONS, async (path, input) => {
    const presence = loadPresence(locateApprover(host));
    return (presence && (await post(presence, path, input, signal))) ?? Promise.reject(absent());
  });
}

import * as v from 'valibot';

/** What `whoami -o json` prints. */
export const whoamiSchema = v.object({
  version: v.literal(1),
  context: v.string(),
  server: v.string(),
  /** Absent before Kubernetes 1.28, like `uid` and `groups`. */
  username: v.optional(v.string()),
  uid: v.optional(v.string()),
  groups: v.optional(v.array(v.string())),
  /** Such as `oidc`, `eks`, `exec`, `auth-provider` or `static`. */
  method: v.string(),
  expiresAt: v.optional(v.string()),
});

export type WhoamiReport = v.InferOutput<typeof whoamiSchema>;

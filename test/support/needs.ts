import { describe, inject } from 'vitest';

export type Need =
  | 'controller-manager'
  | 'node'
  | 'bubblewrap'
  | 'ipv6'
  | 'mounts'
  | 'conda'
  | 'chromium'
  | 'haproxy'
  | 'nginx'
  | 'socat'
  | 'rg'
  | 'wine';

declare module 'vitest' {
  interface ProvidedContext {
    missing: Record<Need, string | undefined>;
  }
}

/** Why one of the needs is not met here. With KUBECRED_REQUIRE_ALL=1, as in CI, that is an error instead. */
export function whyMissing(...needs: Need[]): string | undefined {
  const reason = needs.map((need) => inject('missing')[need]).find(Boolean);
  if (reason && process.env.KUBECRED_REQUIRE_ALL === '1') throw new Error(`KUBECRED_REQUIRE_ALL is set, but ${reason}`);
  return reason;
}

/** A `describe` that is skipped, hooks included and with the reason in its name, where a need is not met. */
export function describeNeeding(needs: Need[], name: string, body: () => void) {
  const reason = whyMissing(...needs);
  describe.runIf(!reason)(reason ? `${name} (skipped: ${reason})` : name, body);
}

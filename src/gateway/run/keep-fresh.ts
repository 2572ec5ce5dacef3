import { type KubecredError, toKubecredError } from '../../core/error.js';
import type { Clock } from '../../core/host.js';
import type { CredentialCache } from '../../credentials/cache.js';
import { type Credential, sameCredential } from '../../credentials/credential.js';

// client-go reads a token file again after 50 s (transport/token_source.go), and a certificate after five minutes
// (transport/cert_rotation.go). A 401 does not make it read either sooner.
const TOKEN_REREAD_MS = 60_000;
const CERTIFICATE_REREAD_MS = 310_000;
const TICK_MS = 1000;

/** How long a program may go on using a credential after its file has been replaced. */
export function rereadTime({ certificate }: Credential): number {
  return certificate ? CERTIFICATE_REREAD_MS : TOKEN_REREAD_MS;
}

export interface Refresher {
  readonly credentials: CredentialCache;
  readonly clock: Clock;
  readonly onChange: (credential: Credential) => Promise<void>;
  /** Called once for each new kind of failure. The last good credential stays in place. */
  readonly onProblem: (error: KubecredError) => void;
}

/** Passes on each credential after `first`. The cache decides when to renew. Returns a function that stops. */
export function keepFresh(first: Credential, { credentials, clock, onChange, onProblem }: Refresher): () => void {
  let written = first;
  let reported: string | undefined;
  let stopped = false;

  const refresh = async (): Promise<void> => {
    await credentials.get();
    // A renewal that has begun is waited for, so that its result is written at once.
    const held = await (credentials.state().running ? credentials.refresh() : credentials.get());
    const { failure } = credentials.state();
    if (failure) throw failure;
    if (!sameCredential(written, held) && !stopped) await onChange(held);
    written = held;
    reported = undefined;
  };
  const tick = (): void => {
    void refresh()
      .catch((cause: unknown) => {
        const error = toKubecredError(cause);
        if (!stopped && reported !== error.message) onProblem(error);
        reported = error.message;
      })
      .then(() => {
        if (!stopped) cancel = clock.after(TICK_MS, tick);
      });
  };
  let cancel = clock.after(TICK_MS, tick);
  return () => {
    stopped = true;
    cancel();
  };
}

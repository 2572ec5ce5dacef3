// Anthropic's sandbox-runtime, which coding agents run commands in. It has a loopback of its own, and clients use its
// proxy for a loopback address only if the kubeconfig names that proxy. Its URL is known only inside.
import { envOf, type Host } from '../../core/host.js';
import type { Route } from '../../transport/route.js';

/** /dev/shm is the sandbox's own, and the only folder there that can always be written to. */
const USE_PROXY = [
  'copy=$(mktemp -p /dev/shm)',
  `kubectl config view --raw | awk '{ print } /^- cluster:/ { print "    proxy-url: " ENVIRON["HTTPS_PROXY"] }' >"$copy"`,
  'export KUBECONFIG="$copy"',
].join(' && ');

export function isInSandboxRuntime(host: Host): boolean {
  return Boolean(envOf(host, 'SANDBOX_RUNTIME'));
}

/** How to reach a gateway from inside that sandbox. Returns nothing outside it. */
export function adviseSandboxRuntime({ proxy }: Route, host: Host): string | undefined {
  if (!isInSandboxRuntime(host)) return undefined;
  if (host.platform !== 'linux') return 'This is sandbox-runtime. Set network.allowLocalBinding in its settings.';
  const allow = 'This is sandbox-runtime. Have "127.0.0.1" in network.allowedDomains of its settings';
  if (proxy) return `${allow}, and check that the gateway still runs outside.`;
  return `${allow}. Then, inside it, send kubectl through its proxy:\n  ${USE_PROXY}`;
}

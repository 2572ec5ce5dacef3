// An app can write to its own kubeconfig, and a kubeconfig can name a program to run, or a file to send to any server.
// The agent undoes such an edit, but not at once, and not while it is stopped. So kubecred's commands check the file.
import { isDeepStrictEqual } from 'node:util';
import { KubecredError } from '../../core/error.js';
import { realPath } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { shellCommand } from '../../core/shell-command.js';
import { quote } from '../../core/text.js';
import { isLoopbackGateway, parseMarker } from '../../kubeconfig/marker.js';
import type { KubeconfigFile } from '../../kubeconfig/parse.js';
import { entriesOf, withoutEmpty } from './entries.js';
import { loadState, locateAgent } from './state.js';

const WRITTEN_FIELDS = { cluster: ['server', 'certificate-authority-data', 'extensions'], user: ['token'] };

/** Throws if the file is or was an app's, and does more than lead to the agent with a secret. */
export function checkAppFile(config: KubeconfigFile, host: Host): void {
  const { sources, exports, revoked } = loadState(locateAgent(host));
  const apps = [...exports.filter(({ kind }) => kind === 'app'), ...revoked];
  if (!apps.some(({ file }) => realPath(file) === realPath(config.file))) return;
  const added = (['cluster', 'user'] as const).flatMap((kind) =>
    [...entriesOf(config, kind)].flatMap(([name, fields]) => {
      const field = Object.keys(withoutEmpty(fields)).find((key) => !WRITTEN_FIELDS[kind].includes(key));
      return field ? `The ${kind} ${quote(name)} has ${quote(field)}` : [];
    }),
  );
  // Some commands go on to the files that a marker names.
  const moved = [...config.clusters.values()]
    .filter((each) => !isLoopbackGateway(each.fields.server) || !isDeepStrictEqual(parseMarker(each)?.sources, sources))
    .map(({ name }) => `The cluster ${quote(name)} does not lead to the agent`);
  const [evidence] = [...added, ...moved];
  if (!evidence) return;
  throw new KubecredError('agent-app-kubeconfig-changed', "an app's kubeconfig holds what the agent did not write", {
    origin: { file: config.file },
    evidence: [evidence],
    fix: `Do not give it to kubectl, which would run what it names. Remove it, and run "kubecred agent env" for the app again:\n  ${shellCommand('rm', config.file)}`,
  });
}

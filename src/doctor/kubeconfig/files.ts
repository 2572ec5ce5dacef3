import { amend, KubecredError } from '../../core/error.js';
import { envOf, type Host } from '../../core/host.js';
import { loadPodAccount } from '../../kubeconfig/in-cluster.js';
import { type Kubeconfig, readKubeconfigBytes, refuseContent } from '../../kubeconfig/load.js';
import { locateKubeconfig } from '../../kubeconfig/locate.js';
import { mergeKubeconfigs } from '../../kubeconfig/merge.js';
import { type KubeconfigFile, parseKubeconfigBytes } from '../../kubeconfig/parse.js';
import { isFile } from '../disk.js';
import { fail, warn } from '../finding.js';
import { attempt, failure, type Observation } from '../observation.js';
import { runOutside, sandboxOf } from '../surroundings.js';
import type { Run } from '../visit.js';
import { explainConcatenation } from './concatenation.js';
import { examineDialect } from './dialect.js';
import { explainNotFound, kubeconfigsIn } from './elsewhere.js';
import { examineLock, examineMode } from './hygiene.js';
import { isLegacyAuthFile, legacyAuthError } from './legacy.js';
import { explainPathList, setKubeconfigCommand } from './path-list.js';
import { explainUnparsable } from './unparsable.js';
import { explainMangling, hasEntries } from './unwrap.js';

interface Examined {
  readonly parsed?: KubeconfigFile;
  readonly observations: readonly Observation[];
}

function explainUnreadable(error: KubecredError, file: string, host: Host): Observation {
  const sandbox = sandboxOf(host);
  if (sandbox && /^(?:EACCES|EPERM)$/.test(error.details.systemCode ?? '')) {
    return failure('kubeconfig-hidden-by-sandbox', `the kubeconfig cannot be read from inside ${sandbox}`, {
      origin: { file },
      fix: runOutside(),
    });
  }
  const inside = kubeconfigsIn(file, host).slice(0, 10);
  return fail(
    inside.length > 0
      ? amend(error, { fix: `Name the files inside it:\n${setKubeconfigCommand(inside, host)}` })
      : error,
  );
}

/** Nothing, for a file that does not exist. It is read once, since it may be a pipe. */
async function examineFile(file: string, isOnly: boolean, host: Host): Promise<Examined | undefined> {
  const bytes = await attempt(() => readKubeconfigBytes(file));
  if (!bytes) return undefined;
  if (bytes instanceof KubecredError) return { observations: [explainUnreadable(bytes, file, host)] };
  const parsed = await attempt(() => parseKubeconfigBytes(bytes, file));
  if (parsed instanceof KubecredError) return { observations: [explainUnparsable(parsed, bytes, file)] };
  const { value, text, rest } = parsed.document;
  const legacy = isLegacyAuthFile(value) && legacyAuthError(file, { file });
  if (legacy) return isOnly ? { observations: [fail(legacy)] } : { parsed, observations: [warn(legacy)] };
  // Some manglings leave valid YAML that defines nothing.
  const mangling = hasEntries(value) ? undefined : explainMangling(bytes, file);
  if (mangling) return { observations: [mangling] };
  const joined = explainConcatenation(text + rest, file);
  const observations = [
    ...(joined ? [warn(joined)] : []),
    ...(await examineDialect(parsed)),
    ...examineMode(parsed, host),
  ];
  return { parsed, observations };
}

/** Finds and reads the kubeconfig files. There is no `config` when a failure among the observations forbids one. */
export async function examineFiles({
  options,
  host,
}: Run): Promise<{ config?: Kubeconfig; observations: Observation[] }> {
  const location = locateKubeconfig(options.kubeconfig, host);
  const refusal = await attempt(() => refuseContent(options.kubeconfig || envOf(host, 'KUBECONFIG'), location));
  if (refusal) return { observations: [fail(refusal)] };

  const examined: Examined[] = [];
  const observations: Observation[] = [];
  for (const path of location.paths) {
    const result = await examineFile(path, location.paths.length === 1, host);
    if (!result) continue;
    examined.push(result);
    const seen = [...result.observations, ...(await examineLock(path, options.signal))];
    observations.push(...(isFile(path) ? seen : seen.map((claim) => ({ ...claim, repair: undefined }))));
  }

  const pod = await loadPodAccount(host);
  const isShort = location.source !== 'home' && examined.length < location.paths.length;
  const slip = isShort ? explainPathList(options.kubeconfig, host) : undefined;
  if (examined.length === 0 && (location.source === 'option' || !(pod || options.server))) {
    return { observations: [fail(slip ?? explainNotFound(location, host))] };
  }
  if (slip) observations.unshift(warn(slip));
  const files = examined.flatMap(({ parsed }) => parsed ?? []);
  if (files.length < examined.length) return { observations };
  return { config: { ...mergeKubeconfigs(files), location, pod }, observations };
}

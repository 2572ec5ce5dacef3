import { amend, KubecredError } from '../../core/error.js';
import { envOf, type Host } from '../../core/host.js';
import { CHECK_FILE } from '../../core/host-checks.js';
import { loadPodAccount } from '../../kubeconfig/in-cluster.js';
import {
  type ChecksFiles,
  loadKubeconfig,
  readKubeconfigBytes,
  readsKubeconfigFiles,
  refuseContent,
} from '../../kubeconfig/load.js';
import { locateKubeconfig } from '../../kubeconfig/locate.js';
import { mergeKubeconfigs } from '../../kubeconfig/merge.js';
import { type KubeconfigFile, parseKubeconfigBytes } from '../../kubeconfig/parse.js';
import { attempt, fail, failure, type Result, warn } from '../result.js';
import { explainDenied } from '../evidence/named-files.js';
import { runOutside, sandboxOf } from '../evidence/environment.js';
import type { CheckState } from '../check.js';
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
  readonly results: readonly Result[];
}

function explainUnreadable(error: KubecredError, file: string, host: Host): Result {
  const sandbox = sandboxOf(host);
  if (sandbox && /^(?:EACCES|EPERM)$/.test(error.details.systemCode ?? '')) {
    return failure('kubeconfig-hidden-by-sandbox', `the kubeconfig cannot be read from inside ${sandbox}`, {
      origin: { file },
      fix: runOutside(),
    });
  }
  if (error.details.systemCode === 'EACCES') return fail(explainDenied(error, file, host));
  const inside = kubeconfigsIn(file, host).slice(0, 10);
  return fail(
    inside.length > 0
      ? amend(error, { fix: `Name the files inside it:\n${setKubeconfigCommand(inside, host)}` })
      : error,
  );
}

/** Nothing, for a file that does not exist. It is read once, since it may be a pipe. */
async function examineFile(file: string, isOnly: boolean, host: Host & ChecksFiles): Promise<Examined | undefined> {
  const bytes = await attempt(() => readKubeconfigBytes(file));
  if (!bytes) return undefined;
  if (bytes instanceof KubecredError) return { results: [explainUnreadable(bytes, file, host)] };
  const parsed = await attempt(() => parseKubeconfigBytes(bytes, file));
  if (parsed instanceof KubecredError) return { results: [explainUnparsable(parsed, bytes, file)] };
  const refusal = await attempt(async () => host[CHECK_FILE]?.(parsed));
  if (refusal) return { results: [fail(refusal)] };
  const { value, text, rest } = parsed.document;
  const legacy = isLegacyAuthFile(value) && legacyAuthError(file, { file });
  if (legacy) return isOnly ? { results: [fail(legacy)] } : { parsed, results: [warn(legacy)] };
  // Some manglings leave valid YAML that defines nothing.
  const mangling = hasEntries(value) ? undefined : explainMangling(bytes, file);
  if (mangling) return { results: [mangling] };
  const joined = explainConcatenation(text + rest, file);
  const results = [...(joined ? [warn(joined)] : []), ...(await examineDialect(parsed)), ...examineMode(parsed, host)];
  return { parsed, results };
}

/** Finds and reads the kubeconfig files. Learns `config`. */
export async function checkKubeconfigFiles(state: CheckState<never>): Promise<Result[]> {
  const { options, host } = state;
  if (!readsKubeconfigFiles(options)) {
    state.config = await loadKubeconfig(options, host);
    return [];
  }
  const location = locateKubeconfig(options.kubeconfig, host);
  refuseContent(options.kubeconfig || envOf(host, 'KUBECONFIG'), location);

  const examined: Examined[] = [];
  const results: Result[] = [];
  for (const path of location.paths) {
    const result = await examineFile(path, location.paths.length === 1, host);
    if (!result) continue;
    examined.push(result);
    results.push(...result.results, ...(await examineLock(path, host, options.signal)));
  }

  const pod = loadPodAccount(host);
  const isShort = location.source !== 'home' && examined.length < location.paths.length;
  const mistake = isShort ? explainPathList(options.kubeconfig || undefined, host) : undefined;
  if (examined.length === 0 && (location.source === 'option' || !(pod || options.server))) {
    return [fail(mistake ?? explainNotFound(location, host))];
  }
  if (mistake) results.unshift(warn(mistake));
  const files = examined.flatMap(({ parsed }) => parsed ?? []);
  if (files.length === examined.length) state.config = { ...mergeKubeconfigs(files), location, pod };
  return results;
}

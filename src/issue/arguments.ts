import { type Host, resolveFromCwd } from '../core/host.js';
import type { IssueServiceAccountOptions, IssueUserOptions } from './options.js';

/**
 * The arguments of `kubecred issue` that give the same login again, for doctor to suggest. They name no output
 * kubeconfig and no administrator.
 */
export function issueArguments(
  command: 'serviceaccount' | 'user',
  options: IssueServiceAccountOptions & IssueUserOptions,
  namespace: string,
  host: Host,
): string[] {
  const absolute = (path?: string): string | undefined => path && resolveFromCwd(host, path);
  const { duration } = options;
  const flags = {
    '-n': namespace,
    '--role': options.roles,
    '--clusterrole': options.clusterRoles,
    '--rules': absolute(options.rules),
    '--group': options.groups,
    '--audience': options.audiences,
    '--duration': duration && (duration % 3_600_000 ? `${Math.round(duration / 1000)}s` : `${duration / 3_600_000}h`),
    '--token-out': absolute(options.tokenOut),
    '--advertise-server': options.advertiseServer,
    '--context-name': options.contextName,
  };
  const words = Object.entries(flags).flatMap(([flag, values]) =>
    [values || []].flat().flatMap((value) => [flag, value]),
  );
  return [command, options.name, ...words, ...(options.clusterWide ? ['--cluster-wide'] : [])];
}

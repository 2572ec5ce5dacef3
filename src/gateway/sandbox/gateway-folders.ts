// Where the kubeconfigs of other gateways are. Their secrets may have no limit.
import { dirname } from 'node:path';
import type { Host } from '../../core/host.js';
import { loadKnownFiles, locateAgent } from '../agent/state.js';
import { listRunFolders, locateRuntimeFolders } from '../run/folder.js';
import { type LoginPath, loginPaths } from './login-path.js';

/** `sources` are the kubeconfigs that the agent follows. */
export function listGatewayFolders(host: Host): { folders: LoginPath[]; sources: string[] } {
  // `agent env` keeps its link in the register until the agent's state has the app, so the register is read first.
  const runs = [...locateRuntimeFolders(host), ...listRunFolders(host)];
  const { sources, exports } = loadKnownFiles(locateAgent(host));
  const folders = [
    ...exports.flatMap((file) => loginPaths('private', "the agent's kubeconfig for an app", '/', dirname(file))),
    ...loginPaths('private', 'the kubeconfigs of other runs', '/', ...runs),
  ];
  return { folders, sources };
}

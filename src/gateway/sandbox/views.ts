// A sandbox hides the kubeconfigs that exist when it starts, and no mount can be added later. So each records what it
// shows, and kubecred writes no kubeconfig there while it runs. A writer registers its folder and then reads the records.
// A sandbox writes its record and then reads the register again. So of two that start together, one sees the other.
import { rmSync } from 'node:fs';
import { dirname } from 'node:path';
import * as v from 'valibot';
import { parseJson } from '../../core/encoding.js';
import { KubecredError } from '../../core/error.js';
import { realPath } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { readPrivate, writePrivate } from '../../core/private-folder.js';
import { readProcess } from '../../core/processes.js';
import { loadState, locateAgent } from '../agent/state.js';
import { createRegisterEntry, listRegister, listRunFolders, locateRuntimeFolders } from '../run/folder.js';
import { type LoginPath, loginPaths } from './login-path.js';
import { type Mount, visibilityOf } from './mounts.js';
import { identityOf } from './paths.js';

const mountSchema = v.object({
  path: v.string(),
  shows: v.optional(v.picklist(['read-only', 'writable'])),
  identity: v.optional(v.string()),
});

/** The start time tells a run that was killed from a later process with its ID. */
const viewSchema = v.object({ startTime: v.optional(v.string()), mounts: v.array(mountSchema) });

/** The folders of other gateways, whose secrets may have no limit. `sources` are the kubeconfigs that the agent follows, or did. */
export function listGatewayFolders(host: Host): { folders: LoginPath[]; sources: string[] } {
  // `agent env` keeps its link in the register until the agent's state has the app, so the register is read first.
  const runs = [...locateRuntimeFolders(host), ...listRunFolders(host)];
  const paths = locateAgent(host);
  const state = loadState(paths);
  const exports = [paths.kubeconfig, ...state.exports.map(({ file }) => file)];
  const folders = [
    ...loginPaths('private', "the agent's kubeconfig for an app", '/', ...exports.map(dirname)),
    ...loginPaths('private', 'the kubeconfigs of other runs', '/', ...runs),
  ];
  return { folders, sources: [state, ...state.dormant].flatMap(({ sources }) => sources) };
}

export function createViewRecord(host: Host): { write(mounts: readonly Mount[]): void; remove(): void } {
  const file = createRegisterEntry(host);
  return {
    write(mounts) {
      const listed = mounts.map(({ path, shows }) => ({ path, shows, identity: identityOf(path) }));
      if (file) writePrivate(file, JSON.stringify({ startTime: readProcess(process.pid)?.startTime, mounts: listed }));
    },
    remove: () => file && rmSync(file, { force: true }),
  };
}

/** Why no kubeconfig may be written into `folder`, which has been registered. */
export function findExposure(folder: string, host: Host): KubecredError | undefined {
  const real = realPath(folder);
  const viewer = listRegister(host).find(({ path: record, pid }) => {
    const view = parseJson(readPrivate(record)?.toString() ?? '');
    if (!v.is(viewSchema, view) || view.startTime !== readProcess(pid)?.startTime) return false;
    // Linux removes a mount whose folder is deleted from outside.
    const mounts = view.mounts.filter(({ path, shows, identity }) => shows || identity === identityOf(path));
    return visibilityOf(real, mounts);
  });
  if (!viewer) return undefined;
  const summary = `the limited command of kubecred run (process ${viewer.pid}) could use a kubeconfig in ${folder}`;
  return new KubecredError('isolate-exposes-kubeconfig', summary, {
    evidence: ['Its sandbox hides only the kubeconfigs that existed when it started'],
    fix: 'End that run first, and start it again afterwards. With --isolate, it sees only the folders that it shares.',
    details: { file: folder },
  });
}

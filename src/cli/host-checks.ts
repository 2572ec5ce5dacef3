// What every command checks, whichever part of kubecred reads the kubeconfig or sends the request. The code of each
// check is loaded only where it can apply.
import type { ChecksRequests } from '../client/session.js';
import { createHost } from '../core/host.js';
import { BEFORE_FILE, CHECK_FILE, CHECK_REQUEST } from '../core/host-checks.js';
import type { ChecksFiles } from '../kubeconfig/load.js';

const APP_KUBECONFIG = /[\\/]kubecred[\\/]config$/;
const SHELL_KUBECONFIG = /[\\/]kubecred[\\/]agent[\\/]/;

/** `kubeconfig` is the flag. */
export function createHostChecks(kubeconfig: string | undefined): ChecksFiles & ChecksRequests {
  let checkWrite: Promise<NonNullable<ChecksRequests[typeof CHECK_REQUEST]>> | undefined;
  return {
    [BEFORE_FILE](path) {
      if (!SHELL_KUBECONFIG.test(path)) return undefined;
      return import('../gateway/agent/shell-file.js').then(({ syncShellFile }) => syncShellFile(path, createHost()));
    },
    [CHECK_FILE](file) {
      if (APP_KUBECONFIG.test(file.file)) {
        return import('../gateway/agent/app-file.js').then(({ checkAppFile }) => checkAppFile(file, createHost()));
      }
      if (!SHELL_KUBECONFIG.test(file.file)) return undefined;
      return import('../gateway/agent/shell-file.js').then(({ checkShellFile }) =>
        checkShellFile(file.file, createHost()),
      );
    },
    [CHECK_REQUEST](session, request) {
      if (request.method === 'GET') return undefined;
      checkWrite ??= import('../gateway/approval/own-writes.js').then(({ createWriteCheck }) =>
        createWriteCheck(kubeconfig, createHost()),
      );
      return checkWrite.then((check) => check(session, request));
    },
  };
}

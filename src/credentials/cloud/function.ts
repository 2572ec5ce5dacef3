import { createHost, type Host } from '../../core/host.js';
import { checkNames, checkTypes, NAME } from '../../core/options.js';
import type { CredentialsFunction } from '../../kubeconfig/target.js';
import type { CloudContext } from './context.js';
import type { CloudToken } from './oauth.js';

export interface CloudOptions {
  /** Replaces parts of the surroundings, such as the environment that the cloud's settings are read from. */
  readonly host?: Partial<Host>;
}

/** The `credentials` of `connect`, for an entry point such as `kubecred/gke`. Each of the `known` options is text. */
export function createCloudFunction<Options extends CloudOptions>(
  name: string,
  options: Options,
  known: readonly (keyof Options & string)[],
  createToken: (context: CloudContext) => Promise<CloudToken>,
): CredentialsFunction {
  checkNames(options, Object.fromEntries([...known, 'host'].map((key) => [key, true])), name);
  checkTypes(options, NAME, ...known);
  return async ({ signal }) => {
    const { token, expiresAt } = await createToken({ host: createHost(options.host), signal });
    return { token: token.reveal(), expiresAt };
  };
}

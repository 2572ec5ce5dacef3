// Chooses the one Secret of each link that watchClusters logs in with. Each consumer has an account of its own.
import type { Labels } from '../kube/manifests.js';
import type { KubeObject } from '../kube/watch.js';
import { type ConsumerLogin, type ConsumerSecret, linkOf, parseConsumerSecret } from './consumers/read.js';

/** The consumers that are meant for any program. Each is also the key of its Secret, and ends its default name. */
const GENERAL = ['kubeconfig', 'token'];

export interface LinkLogin extends ConsumerLogin {
  readonly secret: string;
  readonly labels: Labels;
}

interface Candidate {
  readonly link: string;
  /** Sorts the best Secret of a link first. */
  readonly rank: string;
  /** Absent until the first token is written. */
  readonly login?: LinkLogin;
}

export interface LinkSecrets {
  set(secret: KubeObject & ConsumerSecret): void;
  delete(secret: KubeObject): void;
  /** The login of each link that has one, by the link's name. */
  choose(): Map<string, LinkLogin>;
}

function toCandidate(secret: KubeObject & ConsumerSecret): Candidate | undefined {
  const { name, labels = {}, creationTimestamp = '' } = secret.metadata;
  const link = linkOf(secret);
  const login = parseConsumerSecret(secret);
  const isGeneral = GENERAL.some((kind) => name === `${link}-${kind}` || (login && secret.data?.[kind]));
  if (!link || !(login || isGeneral)) return undefined;
  const rank = `${isGeneral ? 0 : 1} ${creationTimestamp} ${name}`;
  return { link, rank, login: login && { ...login, secret: name, labels } };
}

/**
 * A Secret for any program comes before one for Flux or Argo CD, and an older before a newer, so that a restart chooses
 * the same. The choice holds while the link has any Secret: if the chosen one goes, no other takes its place.
 */
export function createLinkSecrets(): LinkSecrets {
  const candidates = new Map<string, Candidate>();
  const chosen = new Map<string, string>();
  return {
    set(secret) {
      const { name } = secret.metadata;
      const candidate = toCandidate(secret);
      // A Secret that has been emptied keeps its last login, since the controller is about to fill it again.
      if (candidate && (candidate.login || !candidates.has(name))) candidates.set(name, candidate);
    },
    delete: ({ metadata }) => void candidates.delete(metadata.name),
    choose() {
      const best = new Map<string, Candidate>();
      for (const candidate of candidates.values()) {
        const other = best.get(candidate.link);
        if (!other || candidate.rank < other.rank) best.set(candidate.link, candidate);
      }
      for (const link of chosen.keys()) if (!best.has(link)) chosen.delete(link);
      for (const [link, { login }] of best) if (login && !chosen.has(link)) chosen.set(link, login.secret);
      const logins = Array.from(chosen, ([link, secret]) => [link, candidates.get(secret)?.login] as const);
      return new Map(logins.flatMap(([link, login]) => (login?.link === link ? [[link, login] as const] : [])));
    },
  };
}

import {
  boolYaml11Tag,
  defineMappingTag,
  defineScalarTag,
  defineSequenceTag,
  FAILSAFE_SCHEMA,
  mapTag,
  mergeTag,
  NOT_RESOLVED,
  nullCoreTag,
  type Schema,
  seqTag,
} from 'js-yaml';

const INTEGER = /^([-+]?)(0[xX][\da-fA-F]+|0[oO][0-7]+|0[bB][01]+|\d+)$/;
const FLOAT = /^[-+]?(?:\.\d+|\d+(?:\.\d*)?)(?:[eE][-+]?\d+)?$/;
const NOT_FINITE = /^(?:[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))$/;

/** What Go's YAML reader takes for a number: YAML 1.1 without base 60, and text again once it overflows. */
function resolveNumber(source: string): number | typeof NOT_RESOLVED {
  if (NOT_FINITE.test(source)) return Number.NaN;
  const plain = source.replaceAll('_', '');
  const [, sign, digits] = INTEGER.exec(plain) ?? [];
  if (digits !== undefined) {
    const value = Number(digits.replace(/^0(?=[0-7]+$)/, '0o'));
    if (value < 2 ** 64) return sign === '-' ? -value : value;
  }
  return FLOAT.test(plain) && Number.isFinite(Number(plain)) ? Number(plain) : NOT_RESOLVED;
}

const numberTags = ['int', 'float'].map((name) =>
  defineScalarTag(`tag:yaml.org,2002:${name}`, {
    implicit: name === 'int',
    implicitFirstChars: '+-.0123456789'.split(''),
    resolve: resolveNumber,
    identify: (value) => name === 'int' && typeof value === 'number',
    represent: String,
  }),
);

const never = (): boolean => false;

const binaryAsText = defineScalarTag('tag:yaml.org,2002:binary', {
  resolve: (source) => Buffer.from(source, 'base64').toString(),
  identify: never,
});

// Go ignores a tag that it does not know.
const unknownTags = ['!', 'tag:'].flatMap((prefix) => [
  defineScalarTag(prefix, { matchByTagPrefix: true, resolve: (source) => source, identify: never }),
  defineSequenceTag(prefix, { ...seqTag, matchByTagPrefix: true, identify: never }),
  defineMappingTag(prefix, { ...mapTag, matchByTagPrefix: true, identify: never }),
]);

/** YAML's types as kubectl sees them: `no` is a boolean and `1_000` a number, while dates and `12:30` are text. */
export const KUBERNETES_SCHEMA: Schema = FAILSAFE_SCHEMA.withTags(
  nullCoreTag,
  boolYaml11Tag,
  numberTags,
  mergeTag,
  binaryAsText,
  unknownTags,
);

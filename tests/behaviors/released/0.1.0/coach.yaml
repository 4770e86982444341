name: coach
states: [calm, upset]
transitions:
  - {from: calm, to: upset, when: {emotion: [angry, sad], present: true, facing: true, masked: false, for: 2}, cooldown: 9, do: hint}
  - {from: upset, to: calm, when: {not: happy, after: 0.5, signal: answered}}
  - {from: "*", when: {any: [sad, {absent: true}], share: 60%, window: 4}, do: rest}

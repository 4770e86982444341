name: coach
states: [calm, upset]
transitions:
  - {from: calm, to: upset, when: {cue: upset, for: 2}, cooldown: 9, do: hint}
  - {from: upset, to: calm, when: {gesture: nod}}
  - {from: upset, to: calm, when: {signal: answered, times: 2, within: 30}}

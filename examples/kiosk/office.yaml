# For `hci serve --behavior`: the ticket office answers a call with a signal, sent over MQTT or by any client.
name: office
states: [open]
transitions:
  - from: open
    when: {signal: call_received}
    do: {name: say, data: {text: "Your call has gone to the ticket office. You can carry on meanwhile."}}
  - from: open
    when: {signal: staff_coming}
    do: {name: say, data: {text: "Your call has gone to the ticket office. Someone is on their way to you."}}

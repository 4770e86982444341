import hci

for message in hci.connect():  # start `hci serve` first
    if message.type == "emotion.changed":
        print(f"{message.t:6.2f} s  person {message.person} looks {message.emotion or 'hard to read'}")

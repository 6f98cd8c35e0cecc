# Blanks stretches of time and of frequency in a clip's spectrogram. It needs no other recordings.
_target_: batchlab.data.AudioAugment
time_mask: 10  # The widest SpecAugment mask in time, in frames.
frequency_mask: 8  # The widest SpecAugment mask in frequency, in mel bands.
masks: 1  # The number of masks of each kind.
